"""The ops that make, view, read and change tensors."""

import itertools
from collections.abc import Sequence

import attrs

from conversion.dialects import arith, linalg_named, tensor
from conversion.dialects.linalg import Generic
from conversion.emit import Builder
from conversion.interfaces import layouts
from conversion.interfaces.shaped import Slicing
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import DenseElements, Value
from conversion.transforms.bufferize.scope import (
    Buffer,
    Scope,
    View,
    buffer_rules,
    insertion_of,
    is_fill,
    is_tensor,
    overwrites,
)
from typeconv import MemRefType, TensorType


@buffer_rules.rule(arith.Constant)
def constant(op: arith.Constant, scope: Scope) -> None:
    value, b = op.value, scope.b
    if not isinstance(value, DenseElements) or not is_tensor(op.result):
        scope.scalars[op.result] = b.materialize(value)
    elif value.is_splat and value.type.size > 1:
        element = value.with_type(TensorType((), value.type.element))
        view = scope.allocate(op.result)
        filler = b.extract(scope.constants.read(b, element))
        b.named(linalg_named.Fill, [filler.value], view.memory)
        scope.bind(op.result, view)
    else:
        memory = scope.constants.read(b, value)
        scope.bind(op.result, View(memory, Buffer(memory)))


@buffer_rules.rule(tensor.Empty)
def empty(op: tensor.Empty, scope: Scope) -> None:
    """Builds nothing. Many ops may share one empty tensor, so each allocates for itself."""


@buffer_rules.rule(tensor.FromElements)
def from_elements(op: tensor.FromElements, scope: Scope) -> None:
    view, places = scope.allocate(op.result), itertools.product(*map(range, op.result.type.shape))
    for element, place in zip(op.elements, places, strict=True):
        scope.b.store(scope.b.scalar(scope.scalar(element)), view.memory, place)
    scope.bind(op.result, view)


@buffer_rules.rule(tensor.Dim)
def dim(op: tensor.Dim, scope: Scope) -> None:
    b, shape = scope.b, scope.shape(op.source)
    axis = b.scalar(scope.scalar(op.axis))
    size = b.index(shape[0])
    for position, other in enumerate(shape[1:], 1):
        size = b.emit(arith.Select, [axis.eq(position).value, b.index(other), size], size.type)
    scope.scalars[op.result] = size


@buffer_rules.rule(tensor.Extract)
def extract(op: tensor.Extract, scope: Scope) -> None:
    element = scope.b.extract(scope.read(op.source), scope.dims([*op.indices]))
    scope.scalars[op.result] = element.value


@buffer_rules.rule(tensor.Insert)
def insert(op: tensor.Insert, scope: Scope) -> None:
    view, element = scope.writable(op.destination), scope.b.scalar(scope.scalar(op.value))
    scope.b.store(element, view.memory, scope.dims([*op.indices]))
    scope.bind(op.result, view)


def _shaped(b: Builder, memory: Value, shape: Sequence[int]) -> Value:
    assert isinstance(memory.type, MemRefType)
    return b.cast(memory, attrs.evolve(memory.type, shape=tuple(shape)))


def _window(op: Slicing, whole: Value, scope: Scope) -> Value:
    dropped = set(range(whole.type.rank)).difference(op.kept_axes)
    window = scope.b.slice(
        whole, *map(scope.dims, (op.offsets, op.sizes, op.strides)), drop=dropped
    )
    return _shaped(scope.b, window, op.slice_type.shape)


@buffer_rules.rule(tensor.ExtractSlice)
def extract_slice(op: tensor.ExtractSlice, scope: Scope) -> None:
    """Gives a view, or a copy if the source will be overwritten while the slice is needed.

    Copying the window costs less than copying the whole source.
    """
    source = scope.view(op.source)
    view = View(_window(op, source.memory, scope), source.buffer, is_whole=False)
    is_in_the_way = scope.is_in_the_way(op.result, source.buffer)
    scope.bind(op.result, scope.copy(view.memory) if is_in_the_way else view)


@buffer_rules.rule(tensor.InsertSlice)
def insert_slice(op: tensor.InsertSlice, scope: Scope) -> None:
    producer = op.source.producer
    if isinstance(producer, Generic) and insertion_of(producer):
        read = scope.buffers_of([*producer.inputs, *producer.body.captures()])
        if set(read).isdisjoint(scope.buffers_of([op.destination])):
            view = scope.writable(op.destination)
            _write(producer, [_window(op, view.memory, scope)], scope)
            return scope.bind(op.result, view)
        scope.bind(op.source, scope.allocate(producer.outputs[0]))
        _write(producer, [scope.read(op.source)], scope)
    source = scope.view(op.source)
    view = scope.writable(op.destination, [source.buffer])
    scope.b.named(linalg_named.Copy, [source.memory], _window(op, view.memory, scope))
    return scope.bind(op.result, view)


@buffer_rules.rule(tensor.Cast)
def cast(op: tensor.Cast, scope: Scope) -> None:
    view = scope.view(op.source)
    scope.bind(op.result, view._replace(memory=_shaped(scope.b, view.memory, op.result.type.shape)))


@buffer_rules.rule(tensor.CollapseShape)
def collapse(op: tensor.CollapseShape, scope: Scope) -> None:
    view = scope.view(op.source)
    assert isinstance(view.memory.type, MemRefType)
    if layouts.collapsed(view.memory.type, op.groups) is None:
        view = scope.copy(view.memory)
    scope.bind(op.result, view._replace(memory=scope.b.collapse(view.memory, op.groups)))


@buffer_rules.rule(tensor.ExpandShape)
def expand(op: tensor.ExpandShape, scope: Scope) -> None:
    view, b = scope.view(op.source), scope.b
    sizes = [b.scalar(scope.scalar(x)) if isinstance(x, Value) else x for x in op.sizes]
    memory = _shaped(b, b.expand(view.memory, op.groups, sizes), op.result.type.shape)
    scope.bind(op.result, view._replace(memory=memory))


@buffer_rules.rule(DestinationStyle)
def destination_style(op: DestinationStyle, scope: Scope) -> None:
    if not op.outputs:  # it is there for its effect
        return _write(op, [], scope)
    if not op.results:
        return scope.rebuild(op)
    if is_fill(op.result) and all(overwrites(*use) for use in op.result.uses):
        return None  # each user fills a buffer of its own
    if insertion_of(op):
        return None
    captured = scope.buffers_of(
        value for region in op.stored_regions for value in region.captures()
    )
    busy, outputs = [*captured, *scope.buffers_of(op.inputs)], []
    for position, output in enumerate(op.outputs):
        if op.reads_output(position):
            view = scope.writable(output, busy)
        else:
            spent = None if position else _reusable_input(op, scope, captured)
            view = spent or scope.allocate(output)
        busy.append(view.buffer)
        outputs.append(view)
    _write(op, [view.memory for view in outputs], scope)
    for result, view in zip(op.results, outputs, strict=True):
        scope.bind(result, view)
    return None


def _write(op: DestinationStyle, outputs: Sequence[Value], scope: Scope) -> None:
    scope.b.location, inputs = op.location, [scope.read(value) for value in op.inputs]
    scope.b.create(type(op), [*inputs, *outputs], (), op.attributes, scope.regions(op))


def _reusable_input(op: DestinationStyle, scope: Scope, captured: Sequence[Buffer]) -> View | None:
    """An input whose buffer the first result can reuse, since nothing needs it afterwards."""
    buffers = scope.buffers_of(op.inputs)
    for value in op.replaceable_inputs() if op.result.type.is_static else ():
        if value.type is op.result.type and scope.buffers_of([value]):
            view = scope.view(value)
            is_alone = buffers.count(view.buffer) == 1 and view.buffer not in captured
            if view.is_whole and is_alone and scope.is_expiring(view.buffer):
                return view
    return None
