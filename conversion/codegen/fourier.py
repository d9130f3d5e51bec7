"""Splits Fourier transforms into transforms of lines that fit in cache, one kernel each."""

import math
from collections.abc import Sequence

import numpy as np

from conversion.algorithms.fourier import FORWARD, INVERSE, Transforms
from conversion.codegen.marks import machine_of
from conversion.codegen.ops import FftLines
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import Fft
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.tensors import product
from conversion.ir import AffineMap, DenseElements, Value
from conversion.rewrite.passes import register_pass
from conversion.runtime.arrays import Array, dtype_of
from conversion.runtime.machine import Machine
from conversion.transforms.fusion import fuse_without_repeats
from typeconv import I32, I64, TensorType, Type

_LONGEST_LINE = 2048
_MOST_STORED_ROOTS = 1 << 21


@register_pass("codegen-expand-fft")
def expand_fft(module: Module) -> None:
    """Writes each `linalg_ext.fft` on tensors as generics and transforms of short lines."""
    transforms = [op for op in module.skim() if isinstance(op, Fft) and op.results]
    for op in transforms:
        op.replace_with([_InLines(op, Builder.ahead_of(op), machine_of(module)).expand()])
    if transforms:
        fuse_without_repeats(module)


class _InLines(Transforms):
    radices = 4, 2, 3, 5, 7, 11, 13

    def __init__(self, op: Fft, b: Builder, machine: Machine) -> None:
        super().__init__(op, b)
        self._real = op.operand_types[op.kind == "IRFFT"].element
        self._lanes = 2 * machine.vector_bytes // self.complex.element_bytes

    def _factors_of_half(self, length: int) -> list[int] | None:
        return None if length % 2 or length > 2 * _LONGEST_LINE else self.factors(length // 2)

    def of_real(self, x: Value) -> Value:
        if factors := self._factors_of_half(x.type.shape[-1]):
            return self._lines(x, x.type.rank - 1, "RFFT", factors)
        return super().of_real(x)

    def to_real(self, x: Value, length: int) -> Value:
        if factors := self._factors_of_half(length):
            return self._lines(x, x.type.rank - 1, "IRFFT", factors)
        return super().to_real(x, length)

    def in_stages(self, x: Value, axis: int, sign: int, factors: Sequence[int]) -> Value:
        if x.type.shape[axis] > _LONGEST_LINE:
            return self._as_matrix(x, axis, sign, factors)
        kind, last = "IFFT" if sign == INVERSE else "FFT", x.type.rank - 1
        if not 1 < math.prod(x.type.shape[axis + 1 :]) < self._lanes:
            return self._lines(x, axis, kind, factors)
        # Too few lines lie side by side to fill a vector.
        swap = [{axis: last, last: axis}.get(i, i) for i in range(x.type.rank)]
        return self.b.transpose(self._lines(self.b.transpose(x, swap), last, kind, factors), swap)

    def _as_matrix(self, x: Value, axis: int, sign: int, factors: Sequence[int]) -> Value:
        """Transforms a long line as a matrix: first its columns, and then its rows."""
        b, shape, rank = self.b, self.b.shape(x), x.type.rank + 1
        rows = math.prod(factors[::2])
        columns = x.type.shape[axis] // rows
        groups = [[i + (i > axis)] + [i + 1] * (i == axis) for i in range(x.type.rank)]
        matrix = b.expand(x, groups, [*shape[:axis], rows, columns, *shape[axis + 1 :]])
        swap = [{axis: axis + 1, axis + 1: axis}.get(i, i) for i in range(rank)]
        turned = b.map(
            [self.along(matrix, axis, sign), self._twiddles(columns, rows, sign)],
            self.complex,
            lambda z, w: z * w,
            shape=[*shape[:axis], columns, rows, *shape[axis + 1 :]],
            maps=[AffineMap.projection(rank, loops) for loops in (swap, [axis, axis + 1])],
        )
        return b.collapse(self.along(turned, axis, sign), groups)

    def _twiddles(self, rows: int, columns: int, sign: int) -> Value:
        def twiddle(i: Scalar, j: Scalar) -> Scalar:
            return self.root((i * j).to(I64), rows * columns, sign)

        if rows * columns > _MOST_STORED_ROOTS:
            return self.b.tabulate([rows, columns], self.complex, twiddle)
        turns = np.outer(range(rows), range(columns))
        return self._table(_roots(turns, rows * columns, sign), self.complex)

    def _lines(self, x: Value, axis: int, kind: str, factors: Sequence[int]) -> Value:
        b, shape, length = self.b, list(self.b.shape(x)), math.prod(factors)
        parts, sign = length * (1 + ("R" in kind)), INVERSE if kind[0] == "I" else FORWARD
        order = np.arange(length).reshape(factors).transpose().ravel()
        tables = (
            self._table(_roots(np.arange(parts), parts, sign), self.complex),
            self._table(np.append(order, length), I32),
        )

        def grouped() -> list[Dim]:
            return [product(shape[:axis]), shape[axis], product(shape[axis + 1 :])]

        source = b.reshape(x, grouped())
        shape[axis] = length + 1 if kind == "RFFT" else parts
        output = b.empty(grouped(), self._real if kind == "IRFFT" else self.complex)
        attributes = {"kind": kind, "radices": tuple(factors)}
        return b.reshape(
            b.structured(FftLines, [source, *tables], [output], attributes).result, shape
        )

    def _table(self, numbers: Array, element: Type) -> Value:
        data = numbers.astype(dtype_of(element)).tobytes()
        return self.b.materialize(
            DenseElements.from_bytes(TensorType(numbers.shape, element), data)
        )


def _roots(turns: Array, parts: int, sign: int) -> Array:
    """A table of roots of unity.

    Whole quarter turns are taken off first, so that 1, i, -1 and -i are exact.
    """
    quadrant = (turns * 4 + parts // 2) // parts
    rest = np.exp((turns * 4 - quadrant * parts) * (sign * 0.5j * np.pi / parts))
    roots: Array = rest * np.array([1, sign * 1j, -1, sign * -1j])[quadrant % 4]
    return roots
