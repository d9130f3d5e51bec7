"""Rewrites a reshape or a broadcast with a bounded result as a dynamic one with explicit sizes."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import DenseElements, Value
from conversion.rewrite.rules import RuleSet, require
from hlo_frontend.dialect import movement as hlo
from hlo_frontend.dialect.elementwise import Divide, Multiply
from hlo_frontend.dialect.type_limits import largest_shape
from typeconv import DYNAMIC, I32, TensorType

bounded_rules = RuleSet()

_SCALAR = TensorType((), I32)


@bounded_rules.rule(hlo.Reshape)
def bounded_reshape(op: hlo.Reshape, b: Builder) -> Value:
    """As in XLA, the bounds say which axes of the source each axis of the result is made of."""
    result = op.result.type
    require(not result.is_static, "its result is static")
    sizes = [_number(b, max(size, 0)) for size in result.shape]
    groups = [(range(op.source.type.rank), range(result.rank))]
    if result.shape.count(DYNAMIC) > 1:
        groups = _groups(largest_shape(op.source.type), largest_shape(result))
    for old, new in groups:
        unknown = [axis for axis in new if result.shape[axis] == DYNAMIC]
        if len(unknown) > 1:
            raise op.error(f"does not say how its elements are divided among the axes {unknown}")
        for axis in unknown:
            sizes[axis] = _number(b, 1)
            for factor in (_size(b, op.source, x) for x in old):
                sizes[axis] = b.emit(Multiply, [sizes[axis], factor], _SCALAR)
            for divisor in (sizes[x] for x in new if x != axis):
                sizes[axis] = b.emit(Divide, [sizes[axis], divisor], _SCALAR)
    return b.emit(hlo.DynamicReshape, [op.source, _shape(b, sizes)], result)


@bounded_rules.rule(hlo.BroadcastInDim)
def bounded_broadcast(op: hlo.BroadcastInDim, b: Builder) -> Value:
    result = op.result.type
    require(not result.is_static, "its result is static")
    sizes = []
    for axis, size in enumerate(result.shape):
        if size == DYNAMIC and axis not in op.axes:
            raise op.error(f"does not say what size axis {axis} of its result has")
        sizes.append(
            _size(b, op.source, op.axes.index(axis)) if size == DYNAMIC else _number(b, size)
        )
    return b.emit(hlo.DynamicBroadcastInDim, [op.source, _shape(b, sizes)], result, op.attributes)


def _groups(old: Sequence[int], new: Sequence[int]) -> list[tuple[range, range]]:
    """The shortest runs of axes that hold equally many elements in both shapes."""
    cuts, count = {1: (0, 0)}, 1
    before = {}
    for axis, size in enumerate(old, 1):
        before[count := count * size] = axis
    count = 1
    for axis, size in enumerate(new, 1):
        if (count := count * size) in before and count != 1:
            cuts[count] = before[count], axis
    starts = list(cuts.values())
    ends = [*starts[1:], (len(old), len(new))]
    return [(range(a, c), range(b, d)) for (a, b), (c, d) in zip(starts, ends, strict=True)]


def _number(b: Builder, number: int) -> Value:
    return b.emit(hlo.Constant, [], _SCALAR, {"value": DenseElements.of([number], I32, ())})


def _size(b: Builder, source: Value, axis: int) -> Value:
    return b.emit(hlo.GetDimensionSize, [source], _SCALAR, {"dimension": axis})


def _shape(b: Builder, sizes: Sequence[Value]) -> Value:
    parts = [b.emit(hlo.Reshape, [size], TensorType((1,), I32)) for size in sizes]
    return b.emit(hlo.Concatenate, parts, TensorType((len(sizes),), I32), {"dimension": 0})
