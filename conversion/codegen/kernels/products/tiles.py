"""A product of many rows. A tile of the result stays in vector registers while its sum runs.

A block of one factor is copied into panels, whose vectors lie in order and stay in the cache.
The other factor is read a few rows at a time, which all panels of the block then multiply.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from conversion.codegen.kernels.products.arithmetic import Arithmetic, arithmetic_for
from conversion.codegen.kernels.products.factors import Factor, Place
from conversion.codegen.kernels.products.form import Axis, Product
from conversion.codegen.kernels.products.plan import (
    BLOCK_BYTES,
    LINE_BYTES,
    MOST_COLUMNS,
    Counts,
    Tiling,
    plan_for,
)
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.tasks import Span, block_size, ceil_div
from conversion.codegen.kernels.vectors import load_vector, store_vector, transposed
from conversion.emit import Dim, Scalar, maximum, minimum, where
from typeconv import INDEX, VectorType


class _Run:
    """A range of an axis. Where a stream's stride is not uniform, a table holds its offsets."""

    def __init__(self, b: KernelBuilder, axis: Axis, streams: Sequence[int], most: int) -> None:
        self._b, self._axis = b, axis
        uneven = (stream for stream in streams if axis.stride(stream) is None)
        self._tables = {x: b.allocate([most], INDEX, on_stack=True) for x in uneven}

    def cover(self, start: Dim, count: Dim) -> None:
        b, self._start, self.count = self._b, start, count

        def note(i: Scalar) -> None:
            for stream, at in self._axis.advance(dict.fromkeys(self._tables, 0), start + i).items():
                b.store(at, self._tables[stream], [i])

        if self._tables:
            b.subroutine(b.for_range, 0, count, note)

    def advance(self, place: Place, i: Dim) -> Place:
        even = {stream: at for stream, at in place.items() if stream not in self._tables}
        moved = self._axis.advance(even, self._start + i)
        for stream in place.keys() - even.keys():
            moved[stream] = place[stream] + self._b.extract(self._tables[stream], [i])
        return moved


def in_tiles(b: KernelBuilder, product: Product) -> None:
    """Builds the tasks, each a call of a subroutine that serves products of all sizes."""
    arithmetic = arithmetic_for(b, product)
    plan = plan_for(b, product, arithmetic)
    p, counts = plan.product.hidden(b), Counts(*map(b.hidden, plan.counts))
    initial = b.take_fill()
    tiles = _Tiles(b, p, arithmetic, plan.tiling, counts, initial)
    total = p.batch.size * counts.blocks * counts.groups

    def task(start: Dim, stop: Dim) -> None:
        given = [
            *p.values,
            *map(b.index, (*counts, start, stop)),
            *([initial.value] if initial is not None else []),
        ]
        key = p.form, type(arithmetic).__name__, plan.tiling
        b.subroutines.call_by_key(b, partial(tiles.blocks, start, stop), key, given)

    if plan.tasks == 1:
        task(0, total)
    else:
        count = b.hidden(plan.tasks)
        b.parallel(count, lambda i: task(i * total / count, (i + 1) * total / count))


class _Tiles:
    """The work of one task. Each step is a subroutine, which products of other forms share."""

    def __init__(
        self,
        b: KernelBuilder,
        product: Product,
        arithmetic: Arithmetic,
        tiling: Tiling,
        counts: Counts,
        initial: Scalar | None,
    ) -> None:
        """`initial` stands for the old contents of the output."""
        self._b, self._p, self._arithmetic, self._initial = b, product, arithmetic, initial
        self._tiling, self._counts = tiling, counts
        self._lanes, self._height = tiling.lanes, tiling.height
        self._words = tiling.lanes * tiling.vectors
        self._vector = VectorType((tiling.lanes,), arithmetic.word)
        self._width = self._words // arithmetic.parts

    def blocks(self, start: Dim, stop: Dim) -> None:
        b, p, (*_, panels, tiles, blocks, groups) = self._b, self._p, self._counts

        def one_block(number: Scalar) -> None:
            rest, group = number / groups, number.rem(groups)
            batch, block = rest / blocks, rest.rem(blocks)
            first, last = (x * panels / blocks * self._width for x in (block, block + 1))
            self._columns.cover(first, minimum(last, p.columns.size) - first)
            self._block(p.places(batch), (group * tiles / groups, (group + 1) * tiles / groups))

        self._allocate()
        b.for_range(start, stop, one_block)

    def _allocate(self) -> None:
        b, p, word = self._b, self._p, self._arithmetic.word
        self._panels, self._lines, self._sums = (
            b.allocate([count], word, on_stack=True)
            for count in (
                BLOCK_BYTES // word.element_bytes,
                self._height * self._line_words * self._tiling.packs_lines,
                self._height * self._sum_words,
            )
        )
        self._columns = _Run(b, p.columns, [*p.panel.streams, p.out], MOST_COLUMNS)
        self._depth = _Run(b, p.depth, p.line.streams + p.panel.streams, self._tiling.most_depth)

    @property
    def _line_words(self) -> int:
        """The length of a packed row.

        It is padded, or all rows would map to the same cache sets.
        """
        return LINE_BYTES // self._arithmetic.word.element_bytes + 16

    _sum_words = MOST_COLUMNS + 16

    def _block(self, places: Sequence[Place], tiles: Span) -> None:
        b, p, (line, panel, out) = self._b, self._p, places
        panels = ceil_div(self._columns.count, self._width)

        def one_depth(start: Scalar) -> None:
            self._depth.cover(start, minimum(p.depth.size - start, self._counts.deep))
            b.subroutine(self._pack_panels, panel, panels)
            b.for_range(*tiles, partial(one_tile, start.eq(0)))

        def one_tile(is_first: Scalar, tile: Scalar) -> None:
            row, rows = tile * self._height, []
            if self._tiling.packs_lines:
                b.subroutine(self._pack_lines, line, row)
            else:
                rows = [self._row(line, row + i) for i in range(self._height)]
            b.subroutine(b.for_range, 0, panels, partial(self._multiply, rows))
            height = block_size(row, self._height, p.rows.size)
            b.subroutine(self._add_sums, out, row, height, is_first)

        b.for_range(0, maximum(p.depth.size, 1), one_depth, step=self._counts.deep)

    def _row(self, place: Place, row: Dim) -> Place:
        """The place of a row. Rows past the end repeat the last one."""
        return self._p.rows.advance(place, minimum(row, self._p.rows.size - 1))

    def _elements(self, factor: Factor, place: Place, group: Dim) -> list[Scalar]:
        """The elements along the depth that make one word, with zeros past the end of the depth."""
        together, depth = self._arithmetic.together, self._depth
        if self._tiling.fills_words:
            return [factor.at(depth.advance(place, group * together + i)) for i in range(together)]
        wanted = [group * together + i for i in range(together)]
        found = (factor.at(depth.advance(place, minimum(k, depth.count - 1))) for k in wanted)
        return [x.like(where(k < depth.count, x, 0)) for k, x in zip(wanted, found, strict=True)]

    def _pack_lines(self, place: Place, row: Dim) -> None:
        b, arithmetic = self._b, self._arithmetic

        def copy(i: Dim, start: Place, group: Scalar) -> None:
            for part, word in enumerate(
                arithmetic.line_words(self._elements(self._p.line, start, group))
            ):
                b.store(word, self._lines, [i * self._line_words + group * arithmetic.parts + part])

        groups = ceil_div(self._depth.count, arithmetic.together)
        if self._tiling.lines_lie_across:
            starts = [self._row(place, row + i) for i in range(self._height)]

            def across(group: Scalar) -> None:
                for i, start in enumerate(starts):
                    copy(i, start, group)

            b.for_range(0, groups, across)
        else:
            b.for_range(
                0,
                self._height,
                lambda i: b.for_range(0, groups, partial(copy, i, self._row(place, row + i))),
            )

    def _pack_panels(self, place: Place, panels: Dim) -> None:
        """Copies a block of the column factor into panels. Columns past the end repeat the last."""
        b, p, arithmetic, columns = self._b, self._p, self._arithmetic, self._columns
        is_plain = type(arithmetic) is Arithmetic
        if (
            is_plain
            and p.panel.runs_along(p.depth.stride)
            and not p.panel.runs_along(p.columns.stride)
        ):
            vectors = panels * self._tiling.vectors
            b.for_range(0, vectors, partial(self._pack_transposed, place))
            return

        def copy(group: Dim, panel: Dim, j: Dim, *, is_whole: bool) -> None:
            column = panel * self._width + j
            at = columns.advance(place, column if is_whole else minimum(column, columns.count - 1))
            first = panel * self._counts.panel_words + (group * self._words + j) * arithmetic.parts
            for step, words in enumerate(
                arithmetic.panel_words(self._elements(p.panel, at, group))
            ):
                for part, word in enumerate(words):
                    b.store(word, self._panels, [first + (step * self._words + part)])

        groups = ceil_div(self._depth.count, arithmetic.together)
        whole = columns.count // self._width
        b.for_each([groups, whole, self._width], lambda at: copy(*at, is_whole=True))
        rest = [where(whole < panels, groups, 0), self._width]
        b.for_each(rest, lambda at: copy(at[0], whole, at[1], is_whole=False))

    def _pack_transposed(self, place: Place, vector: Scalar) -> None:
        """Packs the columns of one vector, from a factor that is contiguous along the depth."""
        b, p, lanes, depth = self._b, self._p, self._lanes, self._depth
        first = (
            vector / self._tiling.vectors * self._counts.panel_words
            + vector.rem(self._tiling.vectors) * lanes
        )
        last = self._columns.count - 1

        def column(lane: Dim) -> Place:
            return self._columns.advance(place, minimum(vector * lanes + lane, last))

        starts = list(map(column, range(lanes)))

        def square(k: Scalar) -> None:
            rows = [p.panel.vector_at(depth.advance(x, k), p.depth.stride, lanes) for x in starts]
            for i, words in enumerate(transposed(rows)):
                store_vector(b, words, self._panels, first + (k + i) * self._words)

        def element(k: Scalar, lane: Scalar) -> None:
            word = p.panel.at(depth.advance(column(lane), k))
            b.store(word, self._panels, [first + k * self._words + lane])

        whole = depth.count // lanes * lanes
        b.for_range(0, whole, square, step=lanes)
        b.for_range(whole, depth.count, lambda k: b.for_range(0, lanes, partial(element, k)))

    def _multiply(self, rows: Sequence[Place], panel: Scalar) -> None:
        """Computes the sums of one tile. If `rows` is empty, it reads the packed lines."""
        b, lanes, first = self._b, self._lanes, panel * self._counts.panel_words

        def word(i: int, k: Scalar) -> Scalar:
            if rows:
                return self._p.line.at(self._depth.advance(rows[i], k))
            return b.extract(self._lines, [k + i * self._line_words])

        def step(k: Scalar, *sums: Scalar) -> list[Scalar]:
            at = first + k * self._words
            columns = [
                load_vector(b, self._panels, at + i * lanes, self._vector)
                for i in range(self._tiling.vectors)
            ]
            totals, results = iter(sums), []
            for i in range(self._height):
                x = word(i, k).broadcast(self._vector)
                results += [self._arithmetic.add_product(next(totals), x, y) for y in columns]
            return results

        zeros = [b.constant(0, self._vector)] * (self._height * self._tiling.vectors)
        corner = panel * self._words
        for position, total in enumerate(
            b.for_range(0, self._arithmetic.steps_for(self._depth.count), step, zeros)
        ):
            i, j = divmod(position, self._tiling.vectors)
            store_vector(b, total, self._sums, corner + (i * self._sum_words + j * lanes))

    def _add_sums(self, place: Place, row: Dim, height: Dim, is_first: Scalar) -> None:
        b, p, parts = self._b, self._p, self._arithmetic.parts
        output = p.memories[p.out]

        def add(i: Scalar, start: Place, j: Scalar) -> None:
            at, old = [self._columns.advance(start, j)[p.out]], self._initial
            if old is None or not self._tiling.is_shallow:
                stored = b.extract(output, at)
                old = stored if old is None else where(is_first, old, stored)
            first = i * self._sum_words + j * parts
            term = self._arithmetic.element(
                [b.extract(self._sums, [first + x]) for x in range(parts)]
            )
            b.store(p.combine(old, term), output, at)

        def one_row(i: Scalar) -> None:
            b.for_range(0, self._columns.count, partial(add, i, p.rows.advance(place, row + i)))

        b.for_range(0, height, one_row)
