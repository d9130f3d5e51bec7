"""Matrix products, and whatever else is one: any contraction or convolution with linear maps.

A tile of the result stays in vector registers while the sum runs. One factor, the panel, is copied
so that its vectors lie in order; the other is read an element at a time, wherever it is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.strides import Loop, guess
from conversion.codegen.kernels.tasks import Span, block_size, ceil_div, in_tasks, task_count
from conversion.codegen.kernels.vectors import copy_transposed
from conversion.dialects import arith, vector
from conversion.dialects.linalg import Structured
from conversion.emit import Dim, Scalar, maximum, minimum, where
from conversion.emit.tensors import is_buffer, product
from conversion.ir import Operation, Value
from conversion.rewrite.rules import Refusal, require
from conversion.transforms.approximations import multiply_add
from typeconv import F32, F64, I32, I64, INDEX, FloatType, VectorType

_LEAST_WORK = 1 << 12
_PANEL_BYTES = 1 << 17
_OUT = 2


class Axis:
    """Several loops, counted as one."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops, self.size = loops, product(loop.size for loop in loops)

    def offset(self, operand: int, index: Dim) -> Dim:
        total: Dim = 0
        for loop in reversed(self.loops[1:]):
            outer = index // loop.size if isinstance(index, int) else index / loop.size
            total, index = total + (index - outer * loop.size) * loop.strides[operand], outer
        return total + index * self.loops[0].strides[operand] if self.loops else 0

    def is_contiguous(self, operand: int) -> bool:
        return len(self.loops) == 1 and self.loops[0].strides[operand] == 1


def _factor_casts(op: Structured) -> list[list[Operation]] | None:
    """If the body adds the product of its inputs to its output, or takes it off: their casts."""
    if len(op.inputs) != 2 or len(op.outputs) != 1 or not all(map(is_buffer, op.operands)):
        return None
    *inputs, total = op.body.args
    add = op.body.yielded[0].producer
    if not isinstance(add, arith.AddF | arith.AddI | arith.SubF):
        return None
    if total not in (add.operands[:1] if isinstance(add, arith.SubF) else add.operands):
        return None
    multiply = add.operands[add.lhs is total].producer
    if not isinstance(multiply, arith.MulF | arith.MulI) or total.type not in (F32, F64, I32, I64):
        return None
    chains: dict[Value, list[Operation]] = {}
    for factor in multiply.operands:
        chain: list[Operation] = []
        while isinstance(factor.producer, arith.Cast):
            chain.insert(0, factor.producer)
            factor = factor.producer.source
        chains[factor] = chain
    return [chains[x] for x in inputs] if chains.keys() == set(inputs) else None


@kernel_rules.rule(Structured, benefit=3)
def matrix_product(op: Structured, b: KernelBuilder) -> list[Value]:
    casts, loops = _factor_casts(op), b.nest.loops
    if casts is None or any(x.is_reduction and x.strides[_OUT] != 0 for x in loops):
        raise Refusal("it is not a sum of products")
    parallel = [loop for loop in loops if not loop.is_reduction]
    parallel.sort(key=lambda loop: -guess(loop.strides[_OUT]))
    own = [Axis([x for x in parallel if x.strides[1 - i] == 0 != x.strides[i]]) for i in (0, 1)]
    batch = [x for x in parallel if not any(x is y for axis in own for y in axis.loops)]
    depth = Axis([loop for loop in loops if loop.is_reduction])
    sizes = [guess(axis.size) for axis in (*own, depth)]
    is_large = min(sizes) >= 2 and max(sizes[:2]) >= 4 and math.prod(sizes) >= _LEAST_WORK
    require(is_large, "it is too small or too thin for tiles")

    def merit_as_panel(i: int) -> float:
        lanes = b.machine.vector_bytes // op.outputs[0].type.element_bytes
        filled = sizes[i] / (-(-sizes[i] // lanes) * lanes)
        return filled * (1 + own[i].is_contiguous(_OUT) + own[i].is_contiguous(i) / 2)

    side = max((1, 0), key=merit_as_panel)
    subtracts = isinstance(op.body.yielded[0].producer, arith.SubF)
    axes = Axis(batch), own[1 - side], own[side], depth
    MatrixProduct(b, casts, side, *axes, subtracts=subtracts).emit()
    return []


class MatrixProduct:
    def __init__(
        self,
        b: KernelBuilder,
        casts: list[list[Operation]],
        side: int,
        *axes: Axis,
        subtracts: bool,
    ) -> None:
        """`side` is the input that becomes the panel. Its own loops are the columns."""
        self._b, self._nest, self._casts, self._side = b, b.nest, casts, side
        self._batch, self._rows, self._columns, self._depth = axes
        self._subtracts = subtracts
        self._element = b.nest.memories[_OUT].type.element
        lanes = b.machine.vector_bytes // self._element.element_bytes
        registers = b.machine.vector_registers
        self._vector = VectorType((lanes,), self._element)
        self._vectors = _even_part(-(-guess(self._columns.size) // lanes), registers // 8)
        self._width = lanes * self._vectors
        self._height = _even_part(
            guess(self._rows.size), min(8, registers * 3 // 4 // self._vectors)
        )
        most_steps = _PANEL_BYTES // (self._width * self._element.element_bytes)
        depth = self._depth.size
        self._steps = _even_part(depth, most_steps) if isinstance(depth, int) else most_steps
        self._initial = b.take_fill()  # it stands for the old contents of the output

    def emit(self) -> None:
        panels = ceil_div(self._columns.size, self._width)
        tiles = ceil_div(self._rows.size, self._height)
        work = product(axis.size for axis in (self._batch, self._rows, self._columns, self._depth))
        # Each task copies the panel anew, which pays only over enough tiles.
        row_groups = maximum(tiles // 16, 1)
        sizes = [self._batch.size, panels, row_groups]

        def task(spans: Sequence[Span]) -> None:
            b, (batches, own_panels, groups) = self._b, spans
            first, last = (group * tiles // row_groups for group in groups)
            self._panel = b.allocate([self._steps * self._width], self._element, on_stack=True)
            self._tile = b.allocate([self._height * self._width], self._element, on_stack=True)
            self._table = b.allocate([self._steps], INDEX, on_stack=True)

            def one_batch(index: Scalar) -> None:
                offsets = [
                    at + self._batch.offset(i, index) for i, at in enumerate(self._nest.offsets)
                ]
                b.for_range(*own_panels, lambda panel: self._strip(offsets, panel, (first, last)))

            b.for_range(*batches, one_batch)

        in_tasks(self._b, sizes, minimum(task_count(work // 4), 32), task)

    def _strip(self, offsets: Sequence[Dim], panel: Scalar, tiles: Span) -> None:
        """Some tiles of one panel's columns."""
        b, column = self._b, panel * self._width
        width = block_size(column, self._width, self._columns.size)

        def depth_block(start: Scalar) -> None:
            steps = block_size(start, self._steps, self._depth.size)
            self._pack(offsets, column, width, start, steps)

            def one_tile(tile: Scalar) -> None:
                row = tile * self._height
                self._multiply(offsets, row, start, steps)
                self._add_tile(offsets, row, column, width, is_first=start.eq(0))

            b.for_range(*tiles, one_tile)

        b.for_range(0, maximum(self._depth.size, 1), depth_block, step=self._steps)

    def _factor(self, operand: int, offset: Dim) -> Scalar:
        x = self._b.extract(self._nest.memories[operand], [offset])
        for cast in self._casts[operand]:
            x = x.apply(type(cast), type=cast.result.type)
        return x

    def _pack(
        self, offsets: Sequence[Dim], column: Dim, width: Dim, start: Dim, steps: Dim
    ) -> None:
        b, side = self._b, self._side
        is_transposed = self._depth.is_contiguous(side) and not self._casts[side]

        def one_step(k: Scalar) -> None:
            source = offsets[side] + self._depth.offset(side, start + k)

            def copy(j: Scalar) -> None:
                element = self._factor(side, source + self._columns.offset(side, column + j))
                b.store(element, self._panel, [k * self._width + j])

            if width != self._width:  # or leftovers, which may be slow subnormals, are multiplied
                for i in range(self._vectors):
                    self._store(b.constant(0, self._vector), self._panel, k * self._width, i)
            if not is_transposed:
                b.for_range(0, width, copy)
            if len(self._depth.loops) > 1:
                b.store(self._depth.offset(1 - side, start + k), self._table, [k])

        def column_start(j: Dim) -> Dim:
            return offsets[side] + start + self._columns.offset(side, column + j)

        b.for_range(0, steps, one_step)
        if is_transposed:
            source = self._nest.memories[side]
            copy_transposed(
                b, source, column_start, (width, steps), self._panel, lambda k: k * self._width
            )

    def _store(self, x: Scalar, memory: Value, start: Dim, position: int) -> None:
        at = self._b.index(start + position * self._vector.size)
        self._b.create(vector.Store, [x.value, memory, at])

    def _multiply(self, offsets: Sequence[Dim], row: Dim, start: Dim, steps: Dim) -> None:
        """Fills the tile. Rows past the end repeat the last one."""
        b, other, rows = self._b, 1 - self._side, self._rows
        is_even = isinstance(rows.size, int) and rows.size % self._height == 0
        row_offsets = [
            offsets[other]
            + rows.offset(other, row + i if is_even else minimum(row + i, rows.size - 1))
            for i in range(self._height)
        ]

        def step(k: Scalar, *sums: Scalar) -> list[Scalar]:
            is_tabled = len(self._depth.loops) > 1
            along = (
                b.extract(self._table, [k]) if is_tabled else self._depth.offset(other, start + k)
            )
            places = (
                b.index(k * self._width + i * self._vector.size) for i in range(self._vectors)
            )
            columns = [
                b.scalar(b.emit(vector.Load, [self._panel, at], self._vector)) for at in places
            ]
            totals, results = iter(sums), []
            for at in row_offsets:
                x = self._factor(other, at + along).broadcast(self._vector)
                results += [_add_product(next(totals), x, y) for y in columns]
            return results

        zeros = [b.constant(0, self._vector)] * (self._height * self._vectors)
        for position, total in enumerate(b.for_range(0, steps, step, zeros)):
            self._store(total, self._tile, 0, position)

    def _add_tile(
        self, offsets: Sequence[Dim], row: Dim, column: Dim, width: Dim, is_first: Scalar
    ) -> None:
        b, output = self._b, self._nest.memories[_OUT]

        def one_row(i: Scalar) -> None:
            row_offset = offsets[_OUT] + self._rows.offset(_OUT, row + i)

            def add(j: Scalar) -> None:
                place = [row_offset + self._columns.offset(_OUT, column + j)]
                old = self._initial
                if old is None or self._steps != self._depth.size:
                    stored = b.extract(output, place)
                    old = stored if old is None else where(is_first, old, stored)
                term = b.extract(self._tile, [i * self._width + j])
                b.store(old - term if self._subtracts else old + term, output, place)

            b.for_range(0, width, add)

        b.for_range(0, block_size(row, self._height, self._rows.size), one_row)


def _add_product(total: Scalar, x: Scalar, y: Scalar) -> Scalar:
    return multiply_add(x, y, total) if isinstance(x.type.element, FloatType) else total + x * y


def _even_part(size: int, most: int) -> int:
    """The smallest part with which `size` needs no more parts than with `most`."""
    return -(-size // -(-size // most))
