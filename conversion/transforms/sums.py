"""Keeps long floating-point sums accurate in a compiler that adds their terms one by one.

The error of such a sum grows with its length, and at last it stops growing at all: in f32,
2^24 + 1 is 2^24. A sum of partial sums does not, and its parts can run in parallel.
"""

from collections.abc import Callable, Sequence

from conversion.dialects import arith, complex
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import REDUCTION, Structured
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Value
from conversion.ir.affine import dim
from conversion.rewrite.passes import register_pass
from typeconv import DYNAMIC, ComplexType

LONGEST_SUM = 4096
LONGEST_MATRIX_SUM = 32768
"""A matrix product has many sums, so its partial sums would take much memory."""


@register_pass("linalg-split-long-sums")
def split_long_sums(module: Module) -> None:
    """Turns each long or dynamically sized sum of floats into a sum of partial sums."""
    b = Builder()
    pending = [
        op
        for op in module.skim()
        if isinstance(op, Structured)
        and REDUCTION in op.iterators
        and _may_be_long(op)
        and _is_float_sum(op)
    ]
    while pending:
        b.move_before(op := pending.pop())
        pending += (x.producer for x in _shorten(b, op) if isinstance(x.producer, Structured))


def _may_be_long(op: Structured) -> bool:
    """A quick test that spares most ops the exact one."""
    return any(not 0 <= x.type.size <= LONGEST_SUM for x in op.operands)


def _is_float_sum(op: Structured) -> bool:
    [body] = op.stored_regions
    total, add = body.args[-1], body.yielded[0].producer
    return (
        len(op.results) == 1
        and isinstance(add, arith.AddF | complex.Add)
        and [user for user, _ in total.uses] == [add]
        and op.maps[-1].is_projected_permutation
    )


def _reductions(op: Structured) -> list[int]:
    return [loop for loop, kind in enumerate(op.iterators) if kind == REDUCTION]


def _shorten(b: Builder, op: Structured) -> list[Value]:
    """Cuts at the innermost loop that makes the sum too long. Gives the sums that may still be."""
    sizes, reductions = op.loop_sizes, _reductions(op)
    is_matrix = all(len(m.used_dims) < len(sizes) for m in op.maps[:-1]) and len(op.inputs) > 1
    limit, terms = LONGEST_MATRIX_SUM if is_matrix else LONGEST_SUM, 1
    for loop in reversed(reductions):
        if terms * sizes[loop] > limit or (sizes[loop] == DYNAMIC and not is_matrix):
            break
        terms *= 1 if sizes[loop] == DYNAMIC else sizes[loop]
    else:
        return []
    block = max(1, limit // 4 // max(1, terms))
    if outer := [other for other in reductions if other < loop or (other == loop and block == 1)]:
        return _by_outer_loops(b, op, outer)
    places = (place for input_map in op.maps for place in input_map.results)
    if any(
        place.dim is None and (place.coefficient(loop) or not place.is_linear) for place in places
    ):
        return []  # a sliding window has no blocks
    return _by_blocks(b, op, loop, _dividing(sizes[loop], block))


def _dividing(size: int, block: int) -> int:
    """A block size that leaves no remainder, if there is one near."""
    return next((n for n in range(block, block // 2, -1) if size > 0 and size % n == 0), block)


def _by_outer_loops(b: Builder, op: Structured, outer: Sequence[int]) -> list[Value]:
    """One partial sum for each turn of the outer loops."""
    sources = op.loop_sources()
    shape = [*(b.dim(*sources[loop]) for loop in outer), *b.shape(op.outputs[0])]
    output_map = AffineMap.of(len(sources), [*map(dim, outer), *op.maps[-1].results])
    inner = [loop for loop in _reductions(op) if loop not in outer]
    maps = [*op.maps[:-1], output_map]
    partials = _like(b, op, op.inputs, _zeros(b, op, shape), maps, inner, lambda at: at)
    total = _add_up(b, partials, op.outputs[0], len(outer))
    op.replace_with([total])
    return [partials, total]


def _by_blocks(b: Builder, op: Structured, loop: int, block: int) -> list[Value]:
    """One partial sum for each whole block of a loop. What is left over is added last."""
    size, count = b.dim(*op.loop_sources()[loop]), len(op.iterators)
    blocks = size // block
    head = blocks * block

    # The blocks are counted by a new first loop.
    shift = AffineMap.projection(count + 1, range(1, count + 1))
    inputs, maps = [], []
    for value, input_map in zip(_windows(b, op, loop, 0, head), op.maps, strict=False):
        shape: list[Dim] = []
        groups, places = [], []
        for axis, place in enumerate(input_map.compose(shift).results):
            is_cut = input_map.dims[axis] == loop
            groups.append(range(len(shape), len(shape) + 1 + is_cut))
            shape += [blocks, block] if is_cut else [b.dim(value, axis)]
            places += [dim(0), place] if is_cut else [place]
        inputs.append(b.expand(value, groups, shape) if loop in input_map.dims else value)
        maps.append(AffineMap.of(count + 1, places))
    maps.append(AffineMap.of(count + 1, [dim(0), *op.maps[-1].compose(shift).results]))

    def in_block(at: Sequence[Dim]) -> list[Dim]:
        return [x + at[0] * block if i == loop else x for i, x in enumerate(at[1:])]

    zeros = _zeros(b, op, [blocks, *b.shape(op.outputs[0])])
    partials = _like(b, op, inputs, zeros, maps, [i + 1 for i in _reductions(op)], in_block)
    whole = total = _add_up(b, partials, op.outputs[0], 1)

    def in_tail(at: Sequence[Dim]) -> list[Dim]:
        return [x + head if i == loop else x for i, x in enumerate(at)]

    if not isinstance(size, int) or size != head:
        tails, zeros = _windows(b, op, loop, head, size - head), _zeros(b, op, b.shape(total))
        tail = _like(b, op, tails, zeros, op.maps, _reductions(op), in_tail)
        whole = b.map([total, tail], total.type.element, lambda x, y: x + y)
    op.replace_with([whole])
    return [total] if isinstance(blocks, int) else []


def _windows(b: Builder, op: Structured, loop: int, start: Dim, size: Dim) -> list[Value]:
    """The inputs, as far as a part of one loop reads them."""
    windows = []
    for value, input_map in zip(op.inputs, op.maps, strict=False):
        for axis, indexed_by in enumerate(input_map.dims):
            if indexed_by == loop:
                value = b.slice_along(value, axis, start, size)
        windows.append(value)
    return windows


def _zeros(b: Builder, op: Structured, shape: Sequence[Dim]) -> Value:
    """-0 is what adding leaves every number unchanged by, -0 included."""
    element = op.result.type.element
    return b.full(shape, -0j if isinstance(element, ComplexType) else -0.0, element)


def _like(
    b: Builder,
    op: Structured,
    inputs: Sequence[Value],
    output: Value,
    maps: Sequence[AffineMap],
    reductions: Sequence[int],
    counters: Callable[[Sequence[Dim]], Sequence[Dim]],
) -> Value:
    """The op's body over other loops. `counters` gives the old counters from the new."""

    def body(*elements: Scalar) -> list[Scalar]:
        at = [b.loop_index(loop) for loop in range(maps[0].dim_count)]
        return b.inline(op.body, elements, counters(at))

    return b.generic(inputs, [output], maps, body, reductions)[0]


def _add_up(b: Builder, partials: Value, output: Value, leading: int) -> Value:
    rank = partials.type.rank
    maps = [AffineMap.identity(rank), AffineMap.projection(rank, range(leading, rank))]
    return b.generic([partials], [output], maps, lambda x, total: total + x, range(leading))[0]
