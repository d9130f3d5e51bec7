"""Chains of reshapes, transposes and broadcasts, as one op or none."""

from collections.abc import Iterator, Sequence
from typing import get_args

from conversion.emit import Builder
from conversion.ir import Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect.base import other_axes
from hlo_frontend.dialect.contraction import DotDims, DotGeneral
from hlo_frontend.dialect.movement import BroadcastInDim, Reshape, Transpose
from hlo_frontend.simplify.values import is_plain, reshaped, transposed
from typeconv import Type

layout_rules = RuleSet()

Layout = BroadcastInDim | Reshape | Transpose
Places = dict[int, int]
"""For each axis of a source that is not of size 1, the axis of the result that it becomes."""


def layout_candidates(ops: Sequence[Operation]) -> Iterator[Operation]:
    """The ops that a layout rule may apply to.

    Each is tested lazily, after those before it have been rewritten.
    """
    kinds = frozenset(get_args(Layout))
    for op in ops:
        if type(op) in kinds and op.parent is not None:
            [source] = op.operands
            if type(source.producer) in kinds or source.type is op.results[0].type:
                yield op
        elif type(op) is DotGeneral and Transpose in [type(x.producer) for x in op.operands]:
            yield op


@layout_rules.rule(BroadcastInDim, Reshape, Transpose)
def merge_layouts(op: Layout, b: Builder) -> Value:
    inner, result = op.source.producer, op.result.type
    if op.source.type is result and _keeps_order(_places(op)) and is_plain(op):
        return op.source
    if not isinstance(inner, Layout):
        raise Refusal("its source is no reshape, transpose or broadcast")
    source = inner.source
    require(source.type.is_static and is_plain(op), "it has dynamic sizes or scales")
    if isinstance(op, Reshape):
        if isinstance(inner, Reshape):
            return reshaped(b, source, result.shape)
        require(len(op.source.uses) == 1, "it is a view of what others need too")
    first, second = _places(inner), _places(op)
    if first is None or second is None:
        raise Refusal("a reshape joins or splits axes")
    return _placed(b, source, {axis: second[place] for axis, place in first.items()}, result)


def _long_axes(type: Type) -> list[int]:
    return [axis for axis, size in enumerate(type.shape) if size != 1]


def _places(op: Layout) -> Places | None:
    source, result = op.source.type, op.result.type
    axes = _long_axes(source)
    if isinstance(op, BroadcastInDim):
        return {axis: op.axes[axis] for axis in axes}
    if isinstance(op, Transpose):
        return {axis: op.permutation.index(axis) for axis in axes}
    places = _long_axes(result)
    if [source.shape[axis] for axis in axes] != [result.shape[axis] for axis in places]:
        return None
    return dict(zip(axes, places, strict=True))


def _keeps_order(places: Places | None) -> bool:
    return places is not None and all(axis == place for axis, place in places.items())


def _placed(b: Builder, source: Value, places: Places, result: Type) -> Value:
    rank = source.type.rank
    if source.type is result and _keeps_order(places):
        return source
    require(rank <= result.rank, "it would still need a reshape")
    free = other_axes(result.rank, places.values())
    free.sort(key=lambda axis: result.shape[axis] != 1)
    axes = [places[axis] if axis in places else free.pop(0) for axis in range(rank)]
    if rank == result.rank and source.type.shape == tuple(result.shape[axis] for axis in axes):
        return transposed(b, source, [axes.index(axis) for axis in range(rank)])
    return b.emit(BroadcastInDim, [source], result, {"broadcast_dimensions": tuple(axes)})


@layout_rules.rule(DotGeneral)
def read_through_transpose(op: DotGeneral, b: Builder) -> None:
    """Folds an operand's transpose into the dimension numbers, if the free axes keep order."""
    for side, value in enumerate(op.operands):
        inner: Operation | None = value.producer
        if isinstance(inner, Transpose) and is_plain(inner):
            dims, order = list(op.dims), inner.permutation
            free = [order[axis] for axis in other_axes(len(order), *dims[side::2])]
            if free == sorted(free):
                dims[side::2] = [tuple(order[axis] for axis in axes) for axes in dims[side::2]]
                op.set_attribute("dot_dimension_numbers", DotDims(*dims))
                op.set_operand(side, inner.source)
                return
    raise Refusal("no operand is a transpose that keeps the order of its free axes")
