"""Two ways to turn an op whose outputs are all sums into partial sums."""

from collections.abc import Sequence
from operator import add

from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Value
from conversion.ir.affine import dim
from conversion.transforms.generics import with_loops
from conversion.transforms.sums.parts import Span, inputs_for, part_of
from typeconv import ComplexType


def by_outer_loops(b: Builder, op: Structured, outer: Sequence[int]) -> list[Structured]:
    """One partial sum for each turn of the outer loops. Gives the inner and the outer sum."""
    sources = op.loop_sources()
    zeros = _zeros(b, op, [b.dim(*sources[loop]) for loop in outer])
    output_map = AffineMap.of(len(sources), [*map(dim, outer), *op.maps[-1].results])
    inner = [loop for loop in op.reductions if loop not in outer]
    maps = [*op.maps[: len(op.inputs)], *[output_map] * len(zeros)]
    partials = with_loops(b, op, [*op.inputs, *zeros], maps, inner)
    total = _add_up(b, partials.results, op.outputs, len(outer))
    op.replace_with(total.results)
    return [partials, total]


def by_blocks(
    b: Builder, op: Structured, loop: int, block: Dim, blocks: Dim
) -> tuple[Structured, Structured]:
    """One partial sum for each of a loop's first blocks. They are added to the sum of the rest.

    Gives the inner and the outer sum. Only a loop that does not slide may have a dynamic `block`.
    """
    size, count, head = b.dim(*op.loop_sources()[loop]), len(op.iterators), blocks * block

    # The blocks are counted by a new first loop.
    own = [dim(i + 1) for i in range(count)]
    moved = list(own)
    if isinstance(block, int):
        moved[loop] += dim(0) * block
    inputs, maps = [], []
    for value, input_map in zip(*inputs_for(b, op, loop, Span(0, head)), strict=True):
        shape: list[Dim] = []
        groups, places = [], []
        for axis, place in enumerate(input_map.results):
            is_cut = place.dim == loop
            groups.append(range(len(shape), len(shape) + 1 + is_cut))
            shape += [blocks, block] if is_cut else [b.dim(value, axis)]
            places += [dim(0), own[loop]] if is_cut else [place.evaluate(moved)]
        inputs.append(b.expand(value, groups, shape) if loop in input_map.dims else value)
        maps.append(AffineMap.of(count + 1, places))
    zeros = _zeros(b, op, [blocks])
    maps += [AffineMap.of(count + 1, [dim(0), *op.maps[-1].evaluate(own)])] * len(zeros)

    def counters(at: Sequence[Dim]) -> list[Dim]:
        return [x + at[0] * block if i == loop else x for i, x in enumerate(at[1:])]

    reductions = [i + 1 for i in op.reductions]
    partials = with_loops(b, op, [*inputs, *zeros], maps, reductions, counters)
    outputs = op.outputs
    if not isinstance(size, int) or size != head:
        outputs = part_of(b, op, loop, Span(head, size - head))
    total = _add_up(b, partials.results, outputs, 1)
    op.replace_with(total.results)
    return partials, total


def _zeros(b: Builder, op: Structured, leading: Sequence[Dim]) -> list[Value]:
    """Outputs for the partial sums, filled with -0: adding that changes no number, not even -0."""
    elements = (output.type.element for output in op.outputs)
    zeros = (b.constant(-0j if isinstance(x, ComplexType) else -0.0, x) for x in elements)
    return [
        b.full([*leading, *b.shape(x)], zero) for x, zero in zip(op.outputs, zeros, strict=True)
    ]


def _add_up(
    b: Builder, partials: Sequence[Value], outputs: Sequence[Value], leading: int
) -> Structured:
    rank, count = partials[0].type.rank, len(partials)
    identity, kept = AffineMap.identity(rank), AffineMap.projection(rank, range(leading, rank))
    maps = [*[identity] * count, *[kept] * count]

    def add_terms(*elements: Scalar) -> list[Scalar]:
        return list(map(add, elements[count:], elements[:count]))

    total = b.generic(partials, outputs, maps, add_terms, range(leading))[0].producer
    assert isinstance(total, Structured)
    return total
