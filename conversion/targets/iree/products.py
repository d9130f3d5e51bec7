"""Convolutions as matrix products.

IREE vectorises a convolution in a few layouts, and only with a batch of several images. It runs any
other one element at a time, or fails on it. It is quick on every plain matrix product.
"""
import os
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import NamedTuple

from conversion.dialects.linalg import Structured, index_ops
from conversion.emit import Builder, Dim
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Operation, Value
from conversion.ir.affine import dim
from conversion.targets.iree.dispatch import unfused

_VECTOR = 8
_GUESSED_SIZE = 16
"""Stands for a dynamic size where sizes are compared."""

_MOST_GATHERED = 1 << 27


class _Roles(NamedTuple):
    """The loops of `result[batch, row, column] += lhs[batch, row, sum] * rhs[batch, sum, column]`."""

    batch: list[int]
    rows: list[int]
    columns: list[int]
    summed: list[int]
    is_swapped: bool  # the second input is the lhs


def convolutions_as_products(function: Operation) -> None:
    for op in function.skim():
        if isinstance(op, Structured) and _is_convolution(op):
            roles = _roles(op)
            if _gains(op, roles):
                op.replace_with([_as_product(Builder.ahead_of(op), op, roles)])


def _is_convolution(op: Structured) -> bool:
    if op.operand_counts != (2, 1) or not op.results or not op.reductions or 0 in op.loop_sizes:
        return False
    *inputs, output = op.maps
    parallel = set(range(output.dim_count)).difference(op.reductions)
    [body] = op.stored_regions
    return (
        (bool(os.environ.get("ALL")) or not all(x.is_projected_permutation for x in inputs))
        and output.is_projected_permutation
        and output.used_dims == parallel
        and all(x.uses for x in body.args)
        and not index_ops(body)
    )


def _size(op: Structured, loops: Sequence[int]) -> int:
    sizes = op.loop_sizes
    return prod(sizes[loop] if sizes[loop] >= 0 else _GUESSED_SIZE for loop in loops)


def _roles(op: Structured) -> _Roles:
    """The columns fill IREE's vectors. If they end the result too, it need not be transposed."""
    first, second, output = op.maps
    loops = [loop for loop in output.dims if loop is not None]
    batch = [x for x in loops if x in first.used_dims & second.used_dims]
    columns = [x for x in loops if x in second.used_dims - first.used_dims]
    rows = [x for x in loops if x not in batch + columns]
    last = next((x for x in reversed(loops) if _size(op, [x]) > 1), None)

    def merit(side: list[int]) -> tuple[int, bool]:
        return min(_size(op, side), _VECTOR), last in side

    is_swapped = merit(rows) > merit(columns)
    # The sum runs in the order in which the kernel is stored, which then needs no copy.
    kernel = max(first, second, key=lambda x: sum(loop is not None for loop in x.dims))
    stored = [x.position for place in kernel.results for x in place.variables()]
    summed = [x for x in dict.fromkeys(stored + op.reductions) if x in op.reductions]
    if is_swapped:
        rows, columns = columns, rows
    return _Roles(batch, rows, columns, summed, is_swapped)


def _gains(op: Structured, roles: _Roles) -> bool:
    if os.environ.get("NONE"): return False
    rows, columns = _size(op, roles.rows), _size(op, roles.columns)
    gathered = _size(op, roles.batch + roles.summed) * max(rows, columns)
    return min(rows, columns) > int(os.environ.get("MIN", 1)) and gathered <= _MOST_GATHERED


def _as_product(b: Builder, op: Structured, roles: _Roles) -> Value:
    sizes = [b.dim(*source) for source in op.loop_sources()]
    batch, rows, columns, summed, is_swapped = roles
    groups = [batch, rows, columns, summed]
    present = [i for i, group in enumerate(groups) if group]
    layouts = [[i for i in layout if i in present] for layout in ((0, 1, 3), (0, 3, 2), (0, 1, 2))]
    if is_swapped:
        layouts[:2] = layouts[1], layouts[0]

    matrices = [
        _gathered(b, value, places, [groups[i] for i in layout], sizes)
        for value, places, layout in zip(op.operands, op.maps, layouts, strict=True)
    ]
    maps = [AffineMap.projection(len(present), map(present.index, x)) for x in layouts]
    body = op.body
    if is_swapped:
        matrices[:2], maps[:2] = matrices[1::-1], maps[1::-1]
        elements = [x.type.element for x in matrices]
        body = b.scalar_region(elements, lambda y, x, total: b.inline(op.body, [x, y, total]))
    else:
        body = op.body.clone()
    [result] = b.generic(matrices[:2], matrices[2:], maps, body, [len(present) - 1])

    order = batch + rows + columns
    permutation = [order.index(loop) for loop in op.maps[2].dims]
    if permutation != sorted(permutation):
        result = unfused(b, result)
    result = b.expand(result, _runs([groups[i] for i in layouts[2]]), [sizes[x] for x in order])
    return b.cast(b.transpose(result, permutation), op.result.type)


def _gathered(
    b: Builder, value: Value, places: AffineMap, axes: list[list[int]], sizes: Sequence[Dim]
) -> Value:
    """What the loops read of an operand, with an axis for each group of loops."""
    if (splat := b.splat_value(value)) is not None:
        return b.full([product(sizes[loop] for loop in group) for group in axes], splat)
    loops = [loop for group in axes for loop in group]
    counters = [dim(loops.index(x)) if x in loops else 0 for x in range(len(sizes))]
    source_map = AffineMap.of(len(loops), places.evaluate(counters))
    copy = b.rearrange(value, [sizes[loop] for loop in loops], source_map)
    matrix = b.collapse(copy, _runs(axes))
    return matrix if copy is value else unfused(b, matrix)


def _runs(axes: list[list[int]]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(map(len, axes), initial=0))]
