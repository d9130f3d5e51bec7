"""Three ways to turn an op whose outputs are all sums into partial sums."""

from collections.abc import Mapping, Sequence
from operator import add

from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Dim, Scalar, clamp, minimum
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.ir.affine import dim
from conversion.transforms.generics import cast_like, with_loops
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


def by_blocks(b: Builder, op: Structured, loop: int, block: int) -> Structured:
    """One partial sum for each whole block of a loop. What is left over is added last.

    Gives the op that adds up the partial sums.
    """
    size, count = b.dim(*op.loop_sources()[loop]), len(op.iterators)
    blocks = size // block
    head = blocks * block

    # The blocks are counted by a new first loop.
    own = [dim(i + 1) for i in range(count)]
    moved = [x + dim(0) * block if i == loop else x for i, x in enumerate(own)]
    inputs, maps = [], []
    for value, input_map in zip(*inputs_for(b, op, {loop: Span(0, head)}), strict=True):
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
    total = _add_up(b, partials.results, op.outputs, 1)
    whole = total.results
    if not isinstance(size, int) or size != head:
        # It starts from zeros: IREE cannot compile one reduction that continues another.
        whole = _with_part(b, op, {loop: Span(head, size - head)}, whole)
    op.replace_with(cast_like(b, whole, op))
    return total


def by_tiles(b: Builder, op: Structured, terms: int) -> None:
    """Adds one partial sum of at most so many terms at a time. A short sum is the first alone."""
    sources = op.loop_sources()
    tiling: dict[int, tuple[Dim, Dim, Dim]] = {}  # a loop's size, step and number of steps
    room: Dim = terms
    for loop in reversed(op.reductions):
        size = b.dim(*sources[loop])
        step = clamp(1, size, room)
        room //= step
        if step != size:
            tiling[loop] = size, step, (size + step - 1) // step

    def add_tile(tile: Dim, *totals: Value) -> list[Value]:
        spans = {}
        for loop, (size, step, count) in tiling.items():
            start, tile = tile % count * step, tile // count
            spans[loop] = Span(start, minimum(step, size - start))
        return _with_part(b, op, spans, totals)

    first = {loop: Span(0, minimum(step, size)) for loop, (size, step, _) in tiling.items()}
    tiles = product(count for _, _, count in tiling.values())
    totals = b.for_range(1, tiles, add_tile, part_of(b, op, first, op.outputs))
    op.replace_with(cast_like(b, totals, op))


def _with_part(
    b: Builder, op: Structured, spans: Mapping[int, Span], totals: Sequence[Value]
) -> list[Value]:
    """The totals, plus the partial sums over the spans."""
    partials = part_of(b, op, spans, [_restarted(b, output) for output in op.outputs])
    return [b.map(pair, pair[0].type.element, add) for pair in zip(totals, partials, strict=True)]


def _zero(output: Value) -> complex:
    """-0 is what adding leaves every number unchanged by, -0 included."""
    return -0j if isinstance(output.type.element, ComplexType) else -0.0


def _zeros(b: Builder, op: Structured, leading: Sequence[Dim]) -> list[Value]:
    return [b.full([*leading, *b.shape(x)], _zero(x), x.type.element) for x in op.outputs]


def _restarted(b: Builder, output: Value) -> Value:
    """Zeros like an output. Its own, if it starts so: then all tiles can share one kernel."""
    filler = b.splat_value(output)
    if filler is not None and filler.known == 0:
        return output
    return b.cast(b.full(b.shape(output), _zero(output), output.type.element), output.type)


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
