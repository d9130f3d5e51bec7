"""Keeps long floating-point sums accurate in a compiler that adds their terms one by one.

The error of such a sum grows with its length, until the sum itself stops growing: in f32,
2^24 + 1 is 2^24. A sum of partial sums stays accurate, and its parts can run in parallel.
"""

from collections.abc import Hashable
from math import prod

from conversion.dialects.builtin import Module
from conversion.dialects.linalg import REDUCTION, Structured
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Dim, maximum, where
from conversion.emit.tensors import product
from conversion.rewrite.passes import register_pass
from conversion.transforms.sums.outputs import float_sums, with_only
from conversion.transforms.sums.parts import can_slice, slides
from conversion.transforms.sums.splitting import by_blocks, by_outer_loops
from typeconv import DYNAMIC

LONGEST_SUM = 4096
LONGEST_MATRIX_SUM = 32768
"""The higher limit for a matrix product, whose many partial sums would take much memory."""


@register_pass("linalg-split-long-sums")
def split_long_sums(module: Module) -> None:
    """Turns each long or dynamically sized sum of floats into a sum of partial sums."""
    b = Builder()
    is_long: dict[Hashable, bool] = {}  # a model has many sums, of few shapes
    pending = [
        op
        for op in module.skim()
        if isinstance(op, Structured) and not isinstance(op, Fill) and REDUCTION in op.iterators
    ]
    while pending:
        op = pending.pop()
        if (key := (op.maps, op.iterators, *op.operand_types)) not in is_long:
            is_long[key] = bool(op.results) and _is_long(op)
        if is_long[key] and (sums := float_sums(op)):
            b.move_before(op)
            pending += _shorten(b, op) if len(sums) == len(op.results) else _separate(b, op, sums)


def _is_long(op: Structured) -> bool:
    sizes = op.loop_sizes
    terms = [sizes[loop] for loop in op.reductions]
    if 0 in sizes:
        return False
    return DYNAMIC in terms or (prod(terms) > LONGEST_SUM and prod(terms) > _limit(op))


def _limit(op: Structured) -> int:
    """The most terms that one of the op's sums may have.

    An op counts as a matrix product if each element of each input goes into several sums.
    """
    parallel = set(range(len(op.iterators))).difference(op.reductions)
    input_maps = op.maps[: len(op.inputs)]
    is_matrix = len(input_maps) > 1 and not any(parallel <= m.used_dims for m in input_maps)
    return LONGEST_MATRIX_SUM if is_matrix else LONGEST_SUM


def _separate(b: Builder, op: Structured, sums: list[int]) -> list[Structured]:
    """Splits an op in two: one for its sums, and one for its other outputs.

    Those, such as an argmax, may depend on the order.
    """
    others = [position for position in range(len(op.results)) if position not in sums]
    first, second = with_only(b, op, sums), with_only(b, op, others)
    results = dict(zip(sums + others, [*first.results, *second.results], strict=True))
    op.replace_with([results[position] for position in sorted(results)])
    return [first, second]


def _shorten(b: Builder, op: Structured) -> list[Structured]:
    """Splits at the innermost loop that makes the sum too long. Gives the sums to check again."""
    sizes, reductions, limit = op.loop_sizes, op.reductions, _limit(op)
    is_dynamic = any(sizes[loop] == DYNAMIC for loop in reductions)
    if is_dynamic and (limit > LONGEST_SUM or any(slides(op, loop) for loop in reductions)):
        _shorten_on_demand(b, op, limit)
        return []

    terms = 1
    for loop in reversed(reductions):
        if sizes[loop] == DYNAMIC or terms * sizes[loop] > limit:
            break
        terms *= sizes[loop]
    block = max(1, limit // 4 // terms)
    if outer := [other for other in reductions if other < loop or (other == loop and block == 1)]:
        return by_outer_loops(b, op, outer)
    block = _dividing(sizes[loop], block)
    _, total = by_blocks(b, op, loop, block, _size(b, op, loop) // block)
    if sizes[loop] != DYNAMIC:
        return [total]
    b.move_before(total)
    block = LONGEST_SUM // 4  # with this third level, there is room for 2^32 terms
    by_blocks(b, total, 0, block, _size(b, total, 0) // block)
    return []


def _shorten_on_demand(b: Builder, op: Structured, limit: int) -> None:
    """Splits a dynamic sum only if it is long at run time.

    This is for sums that share their inputs, whose partial sums may be far larger than those.
    Blocks are cut from the outermost loop in. A sum that is short when it runs has none. There is
    no `scf.for` over the blocks, since IREE computes wrong values around such a loop.
    """
    sizes, terms = op.loop_sizes, max(limit // 4, LONGEST_SUM)
    dynamic = [loop for loop in op.reductions if sizes[loop] == DYNAMIC]
    static = [loop for loop in op.reductions if sizes[loop] != DYNAMIC]
    lengths = [_size(b, op, loop) for loop in dynamic + static]
    for level, loop in enumerate(dynamic + static):
        length, inner = lengths[level], maximum(product(lengths[level + 1 :]), 1)
        loop += level  # each level puts a loop in front
        if isinstance(rest := length * inner, int) and rest <= limit:
            return
        if not can_slice(op, loop):
            return
        if isinstance(inner, int) or not slides(op, loop):
            block = maximum(terms // inner, 1)
            blocks = length // block
        else:
            block, blocks = 1, where(rest > limit, length, 0)
        op, _ = by_blocks(b, op, loop, block, blocks)
        b.move_before(op)


def _size(b: Builder, op: Structured, loop: int) -> Dim:
    return b.dim(*op.loop_sources()[loop])


def _dividing(size: int, block: int) -> int:
    """A block size near `block` that divides `size`, or else `block` itself."""
    return next((n for n in range(block, block // 2, -1) if size > 0 and size % n == 0), block)
