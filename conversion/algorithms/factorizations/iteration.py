"""What the QR iterations share: plane rotations, deflation, and the report of a failure."""

from collections.abc import Callable, Sequence
from math import nan

from conversion.algorithms.factorizations.norms import first_greatest, part_size
from conversion.algorithms.factorizations.views import View, fill, swap
from conversion.emit import Dim, Scalar, maximum, where
from conversion.emit.complex_numbers import conjugate, scaled_down, squared_magnitude
from conversion.emit.functions import is_finite, sqrt
from conversion.emit.procedures import Procedure
from typeconv import ComplexType

_SWEEPS_PER_ROW, _FEWEST_SWEEPS = 30, 300


def rotation(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """Gives a Givens rotation `c`, `s` and the length `r`, with `(x, y) = r * (c, s)`."""
    largest = maximum(part_size(x), part_size(y))
    is_zero = largest.eq(0)
    unit = where(is_zero, 1, largest)
    x, y = where(is_zero, 1, scaled_down(x, unit)), scaled_down(y, unit)
    size = sqrt(squared_magnitude(x) + squared_magnitude(y))
    return scaled_down(x, size), scaled_down(y, size), size * largest


def rotate(p: Procedure, matrix: View, j: Dim, c: Scalar, s: Scalar) -> None:
    """Rotates columns `j` and `j + 1`. The first becomes `c * first + s * second`."""
    c, s = c.to(matrix.element), s.to(matrix.element)
    with p.loop(0, matrix.length) as i:
        x, y = matrix[i, j], matrix[i, j + 1]
        matrix[i, j], matrix[i, j + 1] = x * c + y * s, y * conjugate(c) - x * conjugate(s)


def iterate(
    p: Procedure,
    size: Dim,
    splits_after: Callable[[Scalar], Scalar],
    sweep: Callable[[Scalar, Scalar, Scalar], Scalar | None],
) -> Scalar:
    """Sweeps the last unreduced block until it deflates, and so on upwards.

    Gives whether the iteration converged. `sweep(first, last, tries)` may give a number of rows
    that it has finished.
    """
    last, tries = p.variable(size - 1), p.variable(0)
    budget = p.variable(maximum(size * _SWEEPS_PER_ROW, _FEWEST_SWEEPS))
    with p.as_long_as(lambda: (last.get() > 0) & (budget.get() > 0)):
        first = p.variable(last.get())
        with p.as_long_as(lambda: (first.get() > 0) & ~splits_after(maximum(first.get() - 1, 0))):
            first.add(-1)
        finished = p.variable(1)
        with p.when(first.get() < last.get()):
            rows = sweep(first.get(), last.get(), tries.get())
            finished.set(0 if rows is None else rows)
            budget.add(-1)
        last.set(last.get() - finished.get())
        tries.set(where(finished.get() > 0, 0, tries.get() + 1))
    return last.get() <= 0


def sort_down(p: Procedure, values: View, *vectors: View) -> None:
    """Sorts `values` in descending order, and permutes the columns of `vectors` to match."""
    with p.loop(0, values.length - 1) as i:
        other = first_greatest(p, i, values.length, lambda j: values[j])
        values[i], values[other] = values[other], values[i]
        for matrix in vectors:
            swap(p, matrix.column(i), matrix.column(other))


def report(
    p: Procedure, converged: Scalar, scale: Scalar, info: View, results: Sequence[View]
) -> None:
    """Sets `info`, and fills the results with NaN on a failure.

    `scale` is what `normalize` gave, and is not finite if the matrix was not.
    """
    failed = ~(converged & is_finite(scale))
    info[()] = where(failed, p.b.constant(1, info.element), 0)
    with p.when(failed):
        for view in results:
            missing = complex(nan, nan) if isinstance(view.element, ComplexType) else nan
            fill(p, view, lambda *_, missing=missing: missing)
