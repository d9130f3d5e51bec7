"""A kernel for elementwise ops with a transposed input."""

from collections.abc import Sequence
from functools import partial

from conversion.codegen.kernels.nests import LoopNest
from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.strides import guess
from conversion.codegen.kernels.tasks import Span, block_size
from conversion.codegen.kernels.vectors import copy_transposed, lanes_for
from conversion.dialects.linalg import Structured
from conversion.emit import Dim, Scalar
from conversion.ir import Value
from conversion.rewrite.rules import Refusal, require

_TILE_ROWS, _TILE_COLUMNS = 32, 64


@kernel_rules.rule(Structured, benefit=2)
def transposing_nest(op: Structured, b: KernelBuilder) -> list[Value]:
    loops = b.nest.loops
    require(len(loops) > 1 and not any(x.is_reduction for x in loops), "it needs parallel loops")
    TransposingNest(b, op).emit()
    return []


class TransposingNest(LoopNest):
    def __init__(self, b: KernelBuilder, op: Structured) -> None:
        """Moves the loop along which the transposed inputs are contiguous next to the innermost."""
        super().__init__(b, op)
        *outer, inner = self._loops
        lanes = [lanes_for(value.type.element, b.machine) for value in op.inputs]
        for across in outer:
            self._staged = [
                i
                for i in range(len(op.inputs))
                if across.strides[i] == 1 < guess(inner.strides[i])
                and 0 < lanes[i] <= min(guess(across.size), guess(inner.size))
            ]
            if self._staged:
                self._loops = [*(loop for loop in outer if loop is not across), across, inner]
                return
        raise Refusal("no input is transposed")

    def _multiples(self, parallel: Sequence[int]) -> list[int]:
        return [*[1] * (len(parallel) - 2), _TILE_ROWS, _TILE_COLUMNS]

    def _outer(self, spans: Sequence[Span], depth: int, offsets: Sequence[Dim]) -> None:
        if depth == len(self._loops) - 2:
            self._in_tiles(spans[-2], spans[-1], offsets)
        else:
            super()._outer(spans, depth, offsets)

    def _in_tiles(self, rows: Span, columns: Span, offsets: Sequence[Dim]) -> None:
        """Runs the two inner loops in tiles.

        Transposed inputs pass through a buffer, so that every access is contiguous.
        """
        b, (across, inner) = self._b, self._loops[-2:]
        for i in self._staged:
            element = self._memories[i].type.element
            self._memories[i] = b.allocate([_TILE_ROWS * _TILE_COLUMNS], element, on_stack=True)

        def tile(row: Scalar, column: Scalar) -> None:
            corner = inner.advance(across.advance(offsets, row), column)
            height = block_size(row, _TILE_ROWS, rows[1], origin=rows[0])
            width = block_size(column, _TILE_COLUMNS, columns[1], origin=columns[0])
            for i in self._staged:
                first, stride, *shape = map(b.hidden, (corner[i], inner.strides[i], width, height))
                source = self._nest.memories[i], partial(_along, first, stride), shape
                target = self._memories[i], partial(_along, 0, _TILE_COLUMNS)
                b.subroutine(copy_transposed, b, *source, *target)

            def point(at: Sequence[Dim]) -> None:
                places = inner.advance(across.advance(corner, at[0]), at[1])
                staged = at[0] * _TILE_COLUMNS + at[1]
                self._update([staged if i in self._staged else x for i, x in enumerate(places)])

            b.for_each([height, width], point)

        def strip(row: Scalar) -> None:
            b.for_range(*columns, partial(tile, row), step=_TILE_COLUMNS)

        b.for_range(*rows, strip, step=_TILE_ROWS)


def _along(start: Dim, stride: Dim, steps: Dim) -> Dim:
    return start + steps * stride
