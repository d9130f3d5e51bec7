"""A product of one to a few rows. It reads the large factor once, in the order of its memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product as each_of
from math import prod

from conversion.codegen.kernels.products.arithmetic import Arithmetic
from conversion.codegen.kernels.products.factors import Factor, Place
from conversion.codegen.kernels.products.form import Axis, Product
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.strides import Loop, guess
from conversion.codegen.kernels.tasks import Span, ceil_div, in_tasks, task_count
from conversion.codegen.kernels.vectors import load_vector, store_vector
from conversion.dialects import vector
from conversion.emit import Dim, Scalar, equal, minimum, where
from conversion.emit.tensors import product as product_of_all
from conversion.emit.tensors import surely_divides
from typeconv import ComplexType, VectorType

MOST_ROWS = 8

_MOST_UNROLLED = 4
_GROUP = 4
"""The most rows that are multiplied at once. The sums of more would not stay in registers."""

_CHUNK = 1 << 15
"""How many elements of the large factor stay in the cache while each group of rows reads them."""

_COLUMN_UNIT = 12  # a multiple of each number of columns that are summed at once

Rows = Sequence[Dim]


class Stream(ABC):
    """The base of the streaming kernels."""

    def __init__(self, b: KernelBuilder, product: Product, along: Loop) -> None:
        self._b, self._p, self._along = b, product, along
        self._lanes = b.machine.vector_bytes // product.element.element_bytes
        self._vector = VectorType((self._lanes,), product.element)
        self._add_product = Arithmetic(product.element).add_product
        self._output = product.memories[product.out]

    @abstractmethod
    def emit(self) -> None: ...

    def _in_tasks(
        self, count: Dim, multiple: int, work: Callable[[list[Place], Span], None]
    ) -> None:
        """Shares the batches, and the `count` parts of each, among the threads."""
        b, p = self._b, self._p
        self._initial = b.take_fill()
        steps = product_of_all(axis.size for axis in (p.batch, p.rows, p.columns, p.depth))

        def task(spans: Sequence[Span]) -> None:
            b.for_range(*spans[0], lambda batch: work(p.places(batch), spans[1]))

        tasks = minimum(task_count(steps), 4 * b.machine.threads)
        in_tasks(b, [p.batch.size, count], tasks, task, [1, multiple])

    def _in_groups(self, span: Span, chunk: int, work: Callable[[Rows, Span], object]) -> None:
        """Calls `work` for each group of rows, on a chunk of the span at a time."""
        b, count = self._b, self._p.rows.size
        if isinstance(count, int) and count <= _GROUP:
            work(range(count), span)
            return
        whole = count // _GROUP * _GROUP

        def one_chunk(start: Scalar) -> None:
            def group(height: int, first: Dim) -> None:
                work([first + i for i in range(height)], part)

            part = start, minimum(start + chunk, span[1])
            b.for_range(0, whole, partial(group, _GROUP), step=_GROUP)
            for height in range(1, _GROUP):
                b.if_else(equal(count - whole, height), partial(group, height, whole))

        b.for_range(*span, one_chunk, step=chunk)

    def _read(self, factor: Factor, place: Place, i: Dim, *, as_vector: bool) -> Scalar:
        moved = Axis([self._along]).advance(place, i)
        if as_vector:
            return factor.vector_at(moved, self._along.strides.__getitem__, self._lanes)
        return factor.at(moved)

    def _places(self, start: Place, rows: Rows) -> list[Place]:
        return [self._p.rows.advance(start, row) for row in rows]


class AlongDepth(Stream):
    """For a factor whose columns are contiguous: sums a few at once, a vector at a time.

    They are chosen far apart, so that each is read on through memory in order, as prefetchers need.
    """

    def emit(self) -> None:
        chunk = _COLUMN_UNIT * max(1, _CHUNK // (_COLUMN_UNIT * guess(self._p.depth.size) or 1))

        def task(places: list[Place], span: Span) -> None:
            self._in_groups(span, chunk, partial(self._multiply, places))

        self._in_tasks(self._p.columns.size, _COLUMN_UNIT, task)

    def _multiply(self, places: list[Place], rows: Rows, span: Span) -> None:
        b, p, (line, panel, out), (start, stop) = self._b, self._p, places, span
        width = min(4, b.machine.vector_registers * 3 // 4 // (len(rows) + 1))
        gap = ceil_div(stop - start, width)
        lines, outputs = self._places(line, rows), self._places(out, rows)

        def columns(first: Scalar) -> None:
            spread = (first + gap * j for j in range(width))
            wanted = [where(column < stop, column, first) for column in spread]
            sums = self._sums(lines, [p.columns.advance(panel, j) for j in wanted])
            spots = [[p.columns.advance(row, j)[p.out]] for row in outputs for j in wanted]
            # The first column may be there twice, so all are read before any is written.
            olds = [
                b.extract(self._output, at) if self._initial is None else self._initial
                for at in spots
            ]
            for at, old, total in zip(spots, olds, sums, strict=True):
                b.store(p.combine(old, total), self._output, at)

        b.for_range(start, start + gap, columns)

    def _sums(self, rows: Sequence[Place], columns: Sequence[Place]) -> list[Scalar]:
        b, loops, lanes, length = self._b, self._p.depth.loops, self._lanes, self._along.size
        position = next(i for i, loop in enumerate(loops) if loop is self._along)
        outer, inner = Axis(loops[:position]), Axis(loops[position + 1 :])
        count, whole = len(rows) * len(columns), length // lanes * lanes

        def step(
            places: Sequence[Place], as_vector: bool, i: Scalar, *sums: Scalar
        ) -> Sequence[Scalar]:
            for k in range(guess(inner.size)):
                read = partial(self._read, i=i, as_vector=as_vector)
                xs = [read(self._p.line, inner.advance(x, k)) for x in places[: len(rows)]]
                ys = [read(self._p.panel, inner.advance(y, k)) for y in places[len(rows) :]]
                sums = tuple(
                    self._add_product(total, x, y)
                    for total, (x, y) in zip(sums, each_of(xs, ys), strict=True)
                )
            return sums

        def one_line(at: Sequence[Dim], *sums: Scalar) -> list[Scalar]:
            places = [outer.advance(place, at[0]) for place in (*rows, *columns)]
            vectors = b.for_range(0, whole, partial(step, places, True), sums[:count], lanes)
            if whole == length:
                return vectors
            return vectors + b.for_range(whole, length, partial(step, places, False), sums[count:])

        types = [self._vector] * count + [self._p.element] * count * (whole != length)
        sums = b.for_each([outer.size], one_line, [b.constant(0, type) for type in types])
        totals = [
            x.apply(vector.Reduction, type=self._p.element, attributes={"kind": "add"})
            for x in sums[:count]
        ]
        return [x + rest for x, rest in zip(totals, sums[count:], strict=False)] or totals


class AlongColumns(Stream):
    """For a factor whose rows are contiguous: adds a few scaled rows to the output at once."""

    def emit(self) -> None:
        b, p, length = self._b, self._p, self._along.size
        batch = Axis([*p.batch.loops, *p.columns.loops[:-1]])
        self._p = p._replace(batch=batch, columns=Axis([self._along]))
        run = 64 * min(max(guess(length) // 64 // b.machine.threads, 1), 32)  # for the prefetcher
        self._in_tasks(length, run, partial(self._task, 8 * max(1, _CHUNK // (8 * run))))

    def _task(self, chunk: int, places: list[Place], columns: Span) -> None:
        b, p = self._b, self._p

        def fill(initial: Scalar, row: Scalar) -> None:
            start = p.rows.advance(places[-1], row)[p.out]

            def store(j: Scalar) -> None:
                b.store(initial, self._output, [start + j])

            b.for_range(*columns, store)

        if self._initial is not None:
            b.for_range(0, p.rows.size, partial(fill, self._initial))
        self._in_groups((0, p.depth.size), chunk, partial(self._multiply, places, columns))

    def _multiply(self, places: list[Place], span: Span, rows: Rows, depths: Span) -> None:
        b, p, (line, panel, out) = self._b, self._p, places
        factors, starts = self._places(line, rows), [x[p.out] for x in self._places(out, rows)]
        middle = span[0] + (span[1] - span[0]) // self._lanes * self._lanes

        def add_lines(count: int, k: Scalar) -> None:
            weights = [
                [p.line.at(p.depth.advance(row, k + i)) for i in range(count)] for row in factors
            ]
            weights = [[-x if p.subtracts else x for x in row] for row in weights]
            lines = [p.depth.advance(panel, k + i) for i in range(count)]
            add = partial(self._add, weights, lines, starts)
            b.for_range(span[0], middle, partial(add, True), step=self._lanes)
            if not surely_divides(self._lanes, self._along.size):
                b.for_range(middle, span[1], partial(add, False))

        together = 8 if len(rows) == 1 else 4
        whole = depths[1] // together * together
        b.for_range(depths[0], whole, partial(add_lines, together), step=together)
        if not surely_divides(together, p.depth.size):
            b.for_range(whole, depths[1], partial(add_lines, 1))

    def _add(
        self,
        weights: Sequence[Sequence[Scalar]],
        lines: Sequence[Place],
        starts: Sequence[Dim],
        as_vector: bool,
        j: Scalar,
    ) -> None:
        b, output = self._b, self._output
        ys = [self._read(self._p.panel, line, j, as_vector=as_vector) for line in lines]
        totals = [
            load_vector(b, output, at + j, self._vector)
            if as_vector
            else b.extract(output, [at + j])
            for at in starts
        ]
        for start, total, row in zip(starts, totals, weights, strict=True):
            for x, y in zip(row, ys, strict=True):
                total = self._add_product(total, x.broadcast(self._vector) if as_vector else x, y)
            if as_vector:
                store_vector(b, total, output, start + j)
            else:
                b.store(total, output, [start + j])


def stream_for(b: KernelBuilder, p: Product) -> Stream | None:
    if isinstance(p.element, ComplexType) or not p.columns.loops:
        return None
    lanes = b.machine.vector_bytes // p.element.element_bytes
    for position, loop in reversed(list(enumerate(p.depth.loops))):
        steps = loop.strides.__getitem__
        is_short = prod(guess(x.size) for x in p.depth.loops[position + 1 :]) <= _MOST_UNROLLED
        is_long = is_short and guess(loop.size) >= 2 * lanes
        if is_long and p.panel.runs_along(steps) and p.line.runs_along(steps, longest=2):
            return AlongDepth(b, p, loop)
    loop = p.columns.loops[-1]
    is_long = guess(loop.size) >= 4 * lanes and guess(p.depth.size) >= 16
    if is_long and loop.strides[p.out] == 1 and p.panel.runs_along(loop.strides.__getitem__):
        return AlongColumns(b, p, loop)
    return None
