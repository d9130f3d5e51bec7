"""Moves each op on arrays into a function of its own. Equal ones are built and compiled once."""

from collections.abc import Hashable, Iterator, Sequence
from math import prod

import attrs

from conversion.codegen.kernels.lines import in_parallel
from conversion.codegen.kernels.nests import LoopNest
from conversion.codegen.kernels.products import MatrixProduct
from conversion.codegen.kernels.strides import nest_of
from conversion.dialects import linalg_ext, linalg_named, scf
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func, Return
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Scalar
from conversion.interfaces.constants import scalar_constant
from conversion.ir import Operation, Region, Value
from conversion.ir.redundancy import structure
from typeconv import DYNAMIC, FunctionType, MemRefType, Type

KERNEL = "native.kernel"
"""Marks a function that writes no memory which it can also reach by another argument."""

HOT = "native.hot"
"""Marks a kernel that is worth optimising, which takes longer than 1,000 runs of a small one."""

_KINDS = Structured, linalg_ext.AlongAxis, linalg_ext.TopK, linalg_ext.Scatter, linalg_ext.Fft
_SMALLEST_CALLED = 5
_SMALLEST_HOT_ARRAY, _FEWEST_HOT_STEPS = 512, 4096


def outline_kernels(module: Module, function: Func) -> None:
    kernels: dict[Hashable, Func] = {}
    b = Builder()
    for op, repeats in list(_array_ops(function.body)):
        if op.parent is None or _fill_before(op.next) is op:
            continue
        ops = [fill, op] if (fill := _fill_before(op)) else [op]
        read = [x for each in ops for x in each.operands]
        read += (x for region in op.stored_regions for x in region.captures())
        constants = {x: constant for x in read if (constant := scalar_constant(x))}
        arguments = list(dict.fromkeys(x for x in read if x not in constants))
        types = tuple([_any_offset(x.type) for x in arguments])
        numbers = {x: number for number, x in enumerate(dict.fromkeys(read))}
        key = (
            types,
            *[(numbers[x], constants.get(x)) for x in read],
            *[(type(each), *each.attribute_key()) for each in ops],
            *[structure(region, [*numbers]) for region in op.stored_regions],
        )
        if key not in kernels:
            kernels[key] = _kernel(f"{function.symbol}.{len(kernels)}", ops, arguments, types)
            module.body.insert(kernels[key])
        if repeats or not _is_small(op):
            kernels[key].set_attribute(HOT, True)
        b.move_before(op)
        b.create(Call, map(b.cast, arguments, types), (), {"callee": kernels[key].symbol})
        for each in ops:
            each.erase()


def _array_ops(region: Region, *, repeats: bool = False) -> Iterator[tuple[Operation, bool]]:
    """Each op, and whether it is in a loop. There, a tiny op costs less than a call."""
    for op in region:
        if not isinstance(op, _KINDS):
            for inner in op.regions:
                yield from _array_ops(inner, repeats=repeats or not isinstance(op, scf.If))
        elif not (repeats and all(0 <= x.type.size < _SMALLEST_CALLED for x in op.operands)):
            yield op, repeats


def _is_small(op: Operation) -> bool:
    if not all(0 <= x.type.size < _SMALLEST_HOT_ARRAY for x in op.operands):
        return False
    return not isinstance(op, Structured) or prod(op.loop_sizes) < _FEWEST_HOT_STEPS


def _fill_before(op: Operation | None) -> linalg_named.Fill | None:
    """The fill that gives a reduction its first value."""
    if not isinstance(op, Structured) or not isinstance(op.previous, linalg_named.Fill):
        return None
    filler, filled = op.previous.operands
    is_whole = op.maps[-1].is_projected_permutation and filler.type is filled.type.element
    is_only_output = list(op.outputs) == [filled] and filled not in op.inputs
    return op.previous if is_whole and is_only_output else None


def _any_offset(type: Type) -> Type:
    is_view = isinstance(type, MemRefType) and type.layout is not None
    return attrs.evolve(type, offset=DYNAMIC) if isinstance(type, MemRefType) and is_view else type


def _kernel(
    name: str, ops: Sequence[Operation], arguments: Sequence[Value], types: tuple[Type, ...]
) -> Func:
    body = Region(types)
    attributes = {"sym_name": name, "function_type": FunctionType(types, ()), KERNEL: True}
    kernel = Func(attributes=attributes, regions=[body], location=ops[-1].location)
    b, mapping = Builder(body), dict(zip(arguments, body.args, strict=True))
    b.location = kernel.location
    for value in (x for op in ops for inner in op.walk() for x in inner.operands):
        if constant := scalar_constant(value):
            mapping[value] = b.materialize(constant)
    *fills, op = (b.insert(each.clone(mapping)) for each in ops)
    b.create(Return)
    b.move_before(op)
    if isinstance(op, Structured):
        _schedule(b, op, *fills)
    elif isinstance(op, linalg_ext.ExtOp):
        in_parallel(b, op)
    return kernel


def _schedule(b: Builder, op: Structured, fill: Operation | None = None) -> None:
    """An op that is left here becomes plain loops later."""
    if not all(place.is_linear for operand_map in op.maps for place in operand_map.results):
        return
    nest = nest_of(b, op)
    plan = MatrixProduct.match(b, op, nest) or LoopNest(b, op, nest)
    initial: Scalar | None = None
    if isinstance(fill, Structured):
        if plan.visits_outputs_once:
            initial = b.extract(fill.operands[0])
            fill.erase()
        else:
            b.move_before(fill)
            _schedule(b, fill)
            b.move_before(op)
    plan.emit(initial)
    op.erase()
