"""A product of many rows. A tile of the result stays in vector registers while its sum runs.

A block of one factor is copied into panels, whose vectors lie in order and stay in the cache.
The other factor is read a few rows at a time, which all panels of the block then multiply.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from conversion.codegen.kernels.products.arithmetic import Arithmetic
from conversion.codegen.kernels.products.factors import Factor, Place
from conversion.codegen.kernels.products.form import Axis, Product
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.strides import guess
from conversion.codegen.kernels.tasks import Span, block_size, ceil_div, in_tasks, task_count
from conversion.codegen.kernels.vectors import load_vector, store_vector, transposed
from conversion.emit import Dim, Scalar, clamp, maximum, minimum, where
from conversion.emit.tensors import product as product_of_all
from conversion.ir import Value
from typeconv import INDEX, VectorType

_BLOCK_BYTES = 1 << 18
_LINE_BYTES = 1 << 11
"""Of one row. Those of a tile should stay in the nearest cache."""

_MOST_COLUMNS = 256
_FEWEST_TILES = 12
"""For a task. Each copies its block anew."""


class _Run:
    """A stretch of an axis. Where its steps are uneven, a table holds them."""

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
            b.for_range(0, count, note)

    def advance(self, place: Place, i: Dim) -> Place:
        even = {stream: at for stream, at in place.items() if stream not in self._tables}
        moved = self._axis.advance(even, self._start + i)
        for stream in place.keys() - even.keys():
            moved[stream] = place[stream] + self._b.extract(self._tables[stream], [i])
        return moved


class Tiles:
    def __init__(self, b: KernelBuilder, product: Product, arithmetic: Arithmetic) -> None:
        self._b, self._arithmetic, size = b, arithmetic, arithmetic.word.element_bytes
        self._lanes = lanes = b.machine.vector_bytes // size
        self._vector = VectorType((lanes,), arithmetic.word)
        self._p = p = max(product, product.turned, key=self._merit)
        registers, parts = b.machine.vector_registers, arithmetic.parts
        self._vectors = _even_part(-(-guess(p.columns.size) * parts // lanes), registers // 8)
        self._height = _even_part(guess(p.rows.size), min(8, registers * 3 // 4 // self._vectors))
        self._words = lanes * self._vectors  # across a panel
        self._width = self._words // parts
        self._most_steps = _LINE_BYTES // size
        self._most_depth = self._most_steps // parts * arithmetic.together
        self._deep = self._most_depth
        if isinstance(p.depth.size, int):
            groups = _even_part(-(-max(p.depth.size, 1) // lanes), self._most_depth // lanes)
            self._deep = min(groups * lanes, max(p.depth.size, 1))
        self._panel_words = self._steps_for(self._deep) * self._words
        self._most_panels = min(
            _BLOCK_BYTES // size // self._panel_words, _MOST_COLUMNS // self._words
        )
        is_plain = type(arithmetic) is Arithmetic and p.line.is_stored
        self._packs_lines = not is_plain or self._lies_across(p.line)
        self._initial = b.take_fill()  # it stands for the old contents of the output

    def _merit(self, p: Product) -> float:
        """The columns should fill their vectors, and lie side by side."""
        words = guess(p.columns.size) * self._arithmetic.parts
        filled = words / (-(-words // self._lanes) * self._lanes)
        return filled * (
            1 + (p.columns.stride(p.out) == 1) + p.panel.runs_along(p.columns.stride) / 2
        )

    def _lies_across(self, line: Factor) -> bool:
        """Whether each step of a row would be in another cache line."""
        step = self._p.depth.loops[-1].strides[line.streams[0]]
        return guess(step) > 16 and guess(self._p.columns.size) > self._width

    def _steps_for(self, depth: Dim) -> Dim:
        return ceil_div(depth, self._arithmetic.together) * self._arithmetic.parts

    def emit(self) -> None:
        b, p, threads = self._b, self._p, self._b.machine.threads
        panels, tiles = ceil_div(p.columns.size, self._width), ceil_div(p.rows.size, self._height)
        work = product_of_all(axis.size for axis in (p.batch, p.rows, p.columns, p.depth))
        tasks = minimum(task_count(work // 4), 4 * threads)
        wanted = ceil_div(tasks, maximum(p.batch.size, 1))
        blocks = ceil_div(panels, self._most_panels)
        groups = clamp(1, ceil_div(wanted, maximum(blocks, 1)), maximum(tiles // _FEWEST_TILES, 1))
        blocks = maximum(blocks, ceil_div(wanted, groups))
        blocks = minimum(where(blocks > 1, ceil_div(blocks, threads) * threads, blocks), panels)

        def task(spans: Sequence[Span]) -> None:
            self._allocate()

            def one_block(places: Sequence[Place], block: Scalar) -> None:
                first, last = (x * panels / blocks * self._width for x in (block, block + 1))
                self._columns.cover(first, minimum(last, p.columns.size) - first)
                self._block(places, (spans[2][0] * tiles // groups, spans[2][1] * tiles // groups))

            b.for_range(
                *spans[0], lambda i: b.for_range(*spans[1], partial(one_block, p.places(b, i)))
            )

        in_tasks(b, [p.batch.size, blocks, groups], where(tasks > 1, 8 * tasks, 1), task)

    def _allocate(self) -> None:
        b, p, word = self._b, self._p, self._arithmetic.word
        self._panels, self._lines, self._sums = (
            b.allocate([count], word, on_stack=True)
            for count in (
                _BLOCK_BYTES // word.element_bytes,
                self._height * self._line_words * self._packs_lines,
                self._height * self._sum_words,
            )
        )
        self._columns = _Run(b, p.columns, [*p.panel.streams, p.out], _MOST_COLUMNS)
        self._depth = _Run(b, p.depth, p.line.streams + p.panel.streams, self._most_depth)

    @property
    def _line_words(self) -> int:
        return self._most_steps + 16  # or all rows would fall on the same lines of the cache

    _sum_words = _MOST_COLUMNS + 16

    def _block(self, places: Sequence[Place], tiles: Span) -> None:
        b, p, (line, panel, out) = self._b, self._p, places
        panels = ceil_div(self._columns.count, self._width)

        def one_depth(start: Scalar) -> None:
            self._depth.cover(start, block_size(start, self._deep, p.depth.size))
            self._pack_panels(panel, panels)

            def one_tile(tile: Scalar) -> None:
                row = tile * self._height
                if self._packs_lines:
                    self._pack_lines(line, row)
                rows = (
                    []
                    if self._packs_lines
                    else [self._row(line, row + i) for i in range(self._height)]
                )
                b.for_range(0, panels, partial(self._multiply, rows))
                self._add_sums(out, row, is_first=start.eq(0))

            b.for_range(*tiles, one_tile)

        b.for_range(0, maximum(p.depth.size, 1), one_depth, step=self._deep)

    def _row(self, place: Place, row: Dim) -> Place:
        """Rows past the end repeat the last one."""
        rows = self._p.rows
        return rows.advance(
            place, row if _divides(self._height, rows.size) else minimum(row, rows.size - 1)
        )

    def _elements(self, factor: Factor, place: Place, group: Dim) -> list[Scalar]:
        """Those along the depth that make one word, with zeros past its end."""
        together, depth = self._arithmetic.together, self._depth
        if _divides(together, self._p.depth.size):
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
        if self._lies_across(self._p.line):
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
        """Columns past the end repeat the last one."""
        b, p, arithmetic, columns = self._b, self._p, self._arithmetic, self._columns
        is_even = _divides(self._width, p.columns.size)
        is_plain = type(arithmetic) is Arithmetic
        if (
            is_plain
            and p.panel.runs_along(p.depth.stride)
            and not p.panel.runs_along(p.columns.stride)
        ):
            vectors = panels * self._vectors
            b.for_range(0, vectors, partial(self._pack_transposed, place, is_even=is_even))
            return

        def copy(group: Scalar, panel: Dim, j: Scalar, *, is_whole: bool) -> None:
            column = panel * self._width + j
            at = columns.advance(place, column if is_whole else minimum(column, columns.count - 1))
            first = panel * self._panel_words + (group * self._words + j) * arithmetic.parts
            for step, words in enumerate(
                arithmetic.panel_words(self._elements(p.panel, at, group))
            ):
                for part, word in enumerate(words):
                    b.store(word, self._panels, [first + (step * self._words + part)])

        groups = ceil_div(self._depth.count, arithmetic.together)
        whole = panels if is_even else columns.count // self._width
        b.for_each([groups, whole, self._width], lambda at: copy(*at, is_whole=True))
        if not is_even:
            rest = [groups, self._width]
            b.if_else(
                whole < panels,
                lambda: b.for_each(rest, lambda at: copy(at[0], whole, at[1], is_whole=False)),
            )

    def _pack_transposed(self, place: Place, vector: Scalar, *, is_even: bool) -> None:
        """The columns of one vector, from a factor that lies along the depth."""
        b, p, lanes, depth = self._b, self._p, self._lanes, self._depth
        first = vector / self._vectors * self._panel_words + vector.rem(self._vectors) * lanes
        last = self._columns.count - 1

        def column(lane: Dim) -> Place:
            wanted = vector * lanes + lane
            return self._columns.advance(place, wanted if is_even else minimum(wanted, last))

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
        if not _divides(lanes, p.depth.size):
            b.for_range(whole, depth.count, lambda k: b.for_range(0, lanes, partial(element, k)))

    def _multiply(self, rows: Sequence[Place], panel: Scalar) -> None:
        """One tile. Without `rows`, the lines are packed."""
        b, lanes, first = self._b, self._lanes, panel * self._panel_words

        def word(i: int, k: Scalar) -> Scalar:
            if rows:
                return self._p.line.at(self._depth.advance(rows[i], k))
            return b.extract(self._lines, [k + i * self._line_words])

        def step(k: Scalar, *sums: Scalar) -> list[Scalar]:
            at = first + k * self._words
            columns = [
                load_vector(b, self._panels, at + i * lanes, self._vector)
                for i in range(self._vectors)
            ]
            totals, results = iter(sums), []
            for i in range(self._height):
                x = word(i, k).broadcast(self._vector)
                results += [self._arithmetic.add_product(next(totals), x, y) for y in columns]
            return results

        zeros = [b.constant(0, self._vector)] * (self._height * self._vectors)
        corner = panel * self._words
        for position, total in enumerate(
            b.for_range(0, self._steps_for(self._depth.count), step, zeros)
        ):
            i, j = divmod(position, self._vectors)
            store_vector(b, total, self._sums, corner + (i * self._sum_words + j * lanes))

    def _add_sums(self, place: Place, row: Dim, is_first: Scalar) -> None:
        b, p, parts = self._b, self._p, self._arithmetic.parts
        output: Value = b.nest.memories[p.out]

        def add(i: Scalar, start: Place, j: Scalar) -> None:
            at, old = [self._columns.advance(start, j)[p.out]], self._initial
            if old is None or self._deep != p.depth.size:
                stored = b.extract(output, at)
                old = stored if old is None else where(is_first, old, stored)
            first = i * self._sum_words + j * parts
            term = self._arithmetic.element(
                [b.extract(self._sums, [first + x]) for x in range(parts)]
            )
            b.store(p.combine(old, term), output, at)

        def one_row(i: Scalar) -> None:
            b.for_range(0, self._columns.count, partial(add, i, p.rows.advance(place, row + i)))

        b.for_range(0, block_size(row, self._height, p.rows.size), one_row)


def _divides(part: int, size: Dim) -> bool:
    return part == 1 or (isinstance(size, int) and size % part == 0)


def _even_part(size: int, most: int) -> int:
    """The smallest part with which `size` needs no more parts than with `most`."""
    return -(-size // -(-size // most))
