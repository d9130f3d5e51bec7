"""Builds dispatches: code that IREE runs on the device as it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from conversion.dialects import iree
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.functions import bits_of
from conversion.emit.scalar import make_complex
from conversion.emit.tensors import dynamic, static
from conversion.interfaces.constants import scalar_constant
from conversion.ir import Region, Value
from conversion.ir.fields import SEGMENTS
from typeconv import I32, INDEX, ComplexType, FloatType, OpaqueType, TensorType, Type


class Binding(NamedTuple):
    """A box of a tensor that a dispatch was given."""

    tensor: Value
    element: Type
    shape: Sequence[Dim]
    offsets: Sequence[Dim]
    sizes: Sequence[Dim]

    def along(self, axis: int, offset: Dim, size: Dim) -> Binding:
        offsets, sizes = list(self.offsets), list(self.sizes)
        offsets[axis], sizes[axis] = offset, size
        return self._replace(offsets=offsets, sizes=sizes)

    def load(self, b: Builder) -> Value:
        return self._access(b, iree.Load, [], [TensorType(static(self.sizes), self.element)]).result

    def store(self, b: Builder, value: Value) -> None:
        self._access(b, iree.Store, [value], [])

    def _access(
        self, b: Builder, kind: type[iree.Access], stored: list[Value], types: list[Type]
    ) -> iree.Access:
        groups = [dynamic(dims) for dims in (self.shape, self.offsets, self.sizes)]
        attributes = {
            SEGMENTS: (*[1] * (len(stored) + 1), *map(len, groups), 0),
            "static_offsets": static(self.offsets),
            "static_sizes": static(self.sizes),
            "static_strides": (1,) * len(self.shape),
        }
        operands = [*stored, self.tensor, *(x for group in groups for x in group)]
        return b.create(kind, operands, types, attributes)


def launch(
    b: Builder,
    read: Sequence[Value],
    written: Sequence[Value],
    fill: Callable[[Builder, list[Binding], list[Dim]], None],
    *,
    workgroups: Dim | None,
    numbers: Sequence[Dim] = (),
    in_place: bool = False,
) -> list[Value]:
    """Builds a dispatch, whose results are like the `written` tensors.

    `fill` builds its body, from a binding for each tensor and the `numbers`. With `in_place` there
    is one written tensor, and it keeps its contents. Without a number of `workgroups`, IREE spreads
    the body itself.
    """
    shapes = [b.shape(x) for x in (*read, *written)]
    arguments, created = ([*read, *written], []) if in_place else (read, written)
    argument_sizes = [size for shape in shapes[: len(arguments)] for size in dynamic(shape)]
    result_sizes = [size for shape in shapes[len(read) :] for size in dynamic(shape)]
    passed = [x for dims in (*shapes, numbers) for x in dynamic(dims)]

    access = "writeonly" if workgroups is None else "readwrite"
    types = [_bound("readonly", x) for x in read] + [_bound(access, x) for x in written]
    body = Region([*types[: len(arguments)], *[INDEX] * len(passed), *types[len(arguments) :]])
    inner = Builder(body)
    inner.location = b.location
    received = (inner.scalar(x) for x in body.args if x.type is INDEX)
    *inner_shapes, inner_numbers = (
        [x if isinstance(x, int) else next(received) for x in dims] for dims in (*shapes, numbers)
    )
    tensors = (x for x in body.args if x.type is not INDEX)
    bindings = [
        Binding(tensor, x.type.element, shape, [0] * len(shape), shape)
        for tensor, x, shape in zip(tensors, (*read, *written), inner_shapes, strict=True)
    ]
    fill(inner, bindings, inner_numbers)
    inner.create(iree.Return)

    workload = [] if workgroups is None else [b.index(workgroups)]
    count = Region([INDEX] * len(workload))
    if workload:
        Builder(count).create(iree.Return, [*count.args, *[Builder(count).index(1)] * 2])
    groups = workload, [*arguments, *passed], argument_sizes, result_sizes
    attributes = {
        SEGMENTS: tuple(map(len, groups)),
        "tied_operands": (-1,) * len(created) or (len(read),),
    }
    operands, result_types = [x for group in groups for x in group], [x.type for x in written]
    return b.create(iree.Dispatch, operands, result_types, attributes, [body, count]).results


def fenced(b: Builder, value: Value) -> Value:
    """A copy that IREE can neither remove nor fuse."""

    def copy(b: Builder, bindings: list[Binding], _: list[Dim]) -> None:
        bindings[1].store(b, bindings[0].load(b))

    return value if value.type.size == 0 else launch(b, [value], [value], copy, workgroups=None)[0]


def distinct_copy(b: Builder, value: Value) -> Value:
    """A copy that IREE cannot merge with an equal one.

    It XORs each element with a zero whose value IREE cannot see.
    """
    splat = b.splat_value(value)
    filler = None if splat is None else scalar_constant(splat.value)

    def copy(b: Builder, bindings: list[Binding], numbers: list[Dim]) -> None:
        zero, target = b.constant(numbers[0], INDEX), bindings[-1]
        if filler is None:
            copied = b.map([bindings[0].load(b)], target.element, lambda x: _flipped(x, zero))
        else:
            copied = b.full(target.sizes, _flipped(b.scalar(b.materialize(filler)), zero))
        target.store(b, copied)

    if value.type.size == 0:
        return value
    read = [value] if filler is None else []
    return launch(b, read, [value], copy, workgroups=None, numbers=[_hidden_zero(b)])[0]


def _hidden_zero(b: Builder) -> Scalar:
    """A zero behind a barrier.

    It stands at the top of the function, since IREE ends a batch of dispatches at each barrier.
    """
    zero = b.index(0)
    assert zero.producer is not None and zero.producer.next is not None
    return b.scalar(unfused(Builder.ahead_of(zero.producer.next), zero))


def _flipped(x: Scalar, mask: Scalar) -> Scalar:
    if isinstance(x.type, ComplexType):
        return make_complex(_flipped(x.real, mask), _flipped(x.imag, mask))
    bits = bits_of(x) if isinstance(x.type, FloatType) else x
    return (bits ^ mask.to(I32).to(bits.type)).bitcast(x.type)


def unfused(b: Builder, value: Value) -> Value:
    """The same value behind a barrier, across which IREE neither fuses nor folds."""
    hidden, sizes = b.create(iree.Barrier, [value], [value.type]).result, dynamic(b.shape(value))
    return b.create(iree.TieShape, [hidden, *sizes], [value.type]).result if sizes else hidden


def _bound(access: str, tensor: Value) -> Type:
    return OpaqueType(f"!iree_tensor_ext.dispatch.tensor<{access}:{tensor.type}>")
