"""How the work of a `linalg_ext` op is shared among workgroups."""

from collections.abc import Sequence
from typing import NamedTuple

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, maximum

_MOST_WORKGROUPS = 256
_MOST_STRIPS = 4
"""The most strips that a scatter's rows are cut into.

Each workgroup visits every row, and waits for memory at each.
"""

_CACHE_LINE = 16
"""A cache line, in elements. Workgroups that write to the same line slow each other down."""


class Shares(NamedTuple):
    """Each workgroup takes `size` of `extent` places, on the given axis of each operand."""

    axes: Sequence[int | None]
    extent: Dim
    size: Dim
    workgroups: Dim

    @staticmethod
    def of(axes: Sequence[int | None], extent: Dim, size: Dim) -> "Shares":
        return Shares(axes, extent, size, (extent + size - 1) // size)


def independent_shares(b: Builder, op: ext.ExtOp, *, in_place: bool) -> Shares:
    """Divides an op among as many workgroups as can work independently."""
    choices = []
    for axes in _independent_axes(b, op, in_place):
        cut = [(x, axis) for x, axis in zip(op.operands, axes, strict=True) if axis is not None]
        extent = b.dim(*cut[0])
        is_last = cut[-1][1] == cut[-1][0].type.rank - 1 > 0
        most = _MOST_STRIPS if is_last and isinstance(op, ext.Scatter) else _MOST_WORKGROUPS
        size = maximum((extent + most - 1) // most, _CACHE_LINE if is_last else 1)
        choices.append(Shares.of(axes, extent, size))
    choices = [shares for shares in choices if _likely_count(shares) > 1]
    return max(choices, key=_likely_count) if choices else _lone_share(b, op)


def _lone_share(b: Builder, op: ext.ExtOp) -> Shares:
    """One share for all the work, which spans the first axis of the input that is looped over."""
    source = op.updates[0] if isinstance(op, ext.Scatter) else op.inputs[0]
    axes: list[int | None] = [None] * len(op.operands)
    if not source.type.rank:
        return Shares(axes, 1, 1, 1)
    axes[isinstance(op, ext.Scatter)] = 0
    return Shares(axes, b.dim(source, 0), b.dim(source, 0), 1)


def _likely_count(shares: Shares) -> int:
    return count if isinstance(count := shares.workgroups, int) else _MOST_WORKGROUPS // 16


def _independent_axes(b: Builder, op: ext.ExtOp, in_place: bool) -> list[list[int | None]]:
    count, rank = len(op.operands), op.operands[0].type.rank
    if isinstance(op, ext.Scatter):
        return _scatter_axes(b, op, in_place)
    if isinstance(op, ext.AlongAxis):
        return [[axis] * count for axis in range(rank) if axis != op.dimension]
    return [[axis] * count for axis in range(rank - 1 if isinstance(op, ext.TopK) else 1)]


def _scatter_axes(b: Builder, op: ext.Scatter, in_place: bool) -> list[list[int | None]]:
    """The axes along which a scatter can be divided.

    Updates that collide must stay in order, and they never collide across an axis that no index
    selects.
    """
    batch, count = op.indices.type.rank - 1, len(op.outputs)
    updates, output = b.shape(op.updates[0]), b.shape(op.outputs[0])
    choices: list[list[int | None]] = [
        [None, *[batch + axis] * count, *[axis] * count]
        for axis, size in enumerate(output)
        if axis not in op.dimension_map and (in_place or updates[batch + axis] == size)
    ]
    if op.unique_indices and in_place:
        choices += ([axis, axis, None] for axis in range(batch))
    return choices
