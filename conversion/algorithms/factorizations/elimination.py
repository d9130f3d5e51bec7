"""Cholesky, LU and the solvers: Gaussian elimination in its several forms."""

from conversion.algorithms.factorizations.norms import first_greatest
from conversion.algorithms.factorizations.products import dot, subtract_rows
from conversion.algorithms.factorizations.views import View, copy, fill, swap, update
from conversion.dialects import factorizations as ops
from conversion.emit import Scalar, minimum, where
from conversion.emit.complex_numbers import is_zero, pivot_size, quotient, scaled_down
from conversion.emit.functions import sqrt
from conversion.emit.procedures import Procedure

_FEWEST_SIDE_BY_SIDE = 8
"""With fewer right-hand sides than this, vectorising across them does not pay."""


def cholesky(op: ops.Cholesky, p: Procedure, source: View, a: View) -> None:
    fill(p, a, lambda i, j: where(i >= j, source[i, j], 0))
    with p.loop(0, a.length) as j:
        known = a.row(j).cut(j).conjugated
        root = sqrt((a[j, j] - dot(p, known, a.row(j))).real)
        a[j, j] = root
        with p.loop(j + 1, a.length) as i:
            a[i, j] = scaled_down(a[i, j] - dot(p, known, a.row(i)), root)


def lu(op: ops.Lu, p: Procedure, source: View, a: View, pivots: View) -> None:
    """LU with partial pivoting, in Crout's order: a column of L, then a row of U."""
    copy(p, source, a)
    a = a.transposed if op.transposed else a
    with p.loop(0, pivots.length) as j:
        column = a.column(j).after(j)
        subtract_rows(p, column, a.column(j).cut(j), a.after(j, 0).transposed)
        chosen = first_greatest(p, j, a.length, lambda i: pivot_size(a[i, j]))
        pivots[j] = chosen + 1
        swap(p, a.row(j), a.row(chosen))
        with p.when(~is_zero(pivot := a[j, j])):
            update(p, column.after(1), lambda x: quotient(x, pivot))
        with p.loop(j + 1, a.shape[1]) as k:
            a[j, k] -= dot(p, a.row(j).cut(j), a.column(k))


def triangular_solve(op: ops.TriangularSolve, p: Procedure, a: View, rhs: View, x: View) -> None:
    copy(p, rhs, x)
    if op.upper:
        a, x = a.flipped(0, 1), x.flipped(0)
    with p.loop(0, a.length) as i:
        weights = a.row(i).cut(i)
        if isinstance(width := x.shape[1], int) and width < _FEWEST_SIDE_BY_SIDE:
            with p.loop(0, width) as k:
                x[i, k] -= dot(p, weights, x.column(k))
        else:
            subtract_rows(p, x.row(i), weights, x)
        if not op.unit:
            pivot = a[i, i]
            update(p, x.row(i), lambda y: quotient(y, pivot))


def tridiagonal_solve(op: ops.TridiagonalSolve, p: Procedure, *arrays: View) -> None:
    below, given_diagonal, above, rhs, diagonal, first, second, x = arrays
    last = diagonal.length - 1
    copy(p, given_diagonal, diagonal)
    fill(p, first, lambda i: where(i < last, above[i], 0))
    fill(p, second, lambda _: 0)
    copy(p, rhs, x)
    with p.loop(0, last) as i:
        swaps = pivot_size(below[i + 1]) > pivot_size(diagonal[i])

        def ordered(top: Scalar, bottom: Scalar) -> tuple[Scalar, Scalar]:
            return where(swaps, bottom, top), where(swaps, top, bottom)

        diagonal[i], removed = ordered(diagonal[i], below[i + 1])
        factor = where(is_zero(removed), 0, quotient(removed, diagonal[i]))

        def eliminated(top: Scalar, bottom: Scalar) -> tuple[Scalar, Scalar]:
            top, bottom = ordered(top, bottom)
            return top, bottom - factor * top

        first[i], diagonal[i + 1] = eliminated(first[i], diagonal[i + 1])
        second[i], first[i + 1] = eliminated(second[i], first[i + 1])
        with p.loop(0, x.shape[1]) as k:
            x[i, k], x[i + 1, k] = eliminated(x[i, k], x[i + 1, k])
    with p.loop_down(0, diagonal.length) as i, p.loop(0, x.shape[1]) as k:
        rest = x[i, k]
        for gap, band in enumerate((first, second), start=1):
            rest -= where(i + gap <= last, band[i] * x[minimum(i + gap, last), k], 0)
        x[i, k] = quotient(rest, diagonal[i])
