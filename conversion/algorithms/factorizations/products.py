"""Products of vectors and of a matrix with one, in the forms that a compiler can vectorise."""

from conversion.algorithms.factorizations.views import View
from conversion.dialects import arith
from conversion.emit import Dim, Scalar, maximum, minimum
from conversion.emit.procedures import Procedure, Variable

_ROWS_AT_ONCE = 4


def add_in_any_order(total: Variable, term: Scalar) -> None:
    total.add(term)
    if isinstance(addition := total.value.producer, arith.AddF):
        addition.set_attribute("fastmath", "reassoc")


def dot(p: Procedure, x: View, y: View) -> Scalar:
    """The dot product of `x` with the first `x.length` elements of `y`."""
    total = p.variable(0, x.element)
    with p.loop(0, x.length) as i:
        add_in_any_order(total, x[i] * y[i])
    return total.get()


def part_length(length: Dim) -> Dim:
    """The length of each part, for a sum that is split into at most eight.

    Equal terms that are added one by one all round the same way, so their errors build up.
    """
    return maximum((length + 7) // 8, 8)


def dot_in_parts(p: Procedure, x: View, y: View) -> Scalar:
    total, most = p.variable(0, x.element), part_length(x.length)
    with p.loop(0, (x.length + most - 1) // most) as part:
        start = part * most
        total.add(dot(p, x.after(start).cut(minimum(x.length - start, most)), y.after(start)))
    return total.get()


def subtract_rows(p: Procedure, target: View, weights: View, rows: View) -> None:
    """Subtracts `weights[k] * rows[k]` from `target`, for each k.

    Taking several rows at once saves loads and stores.
    """

    def subtract(first: Dim, count: int) -> None:
        factors = [weights[first + k] for k in range(count)]
        with p.loop(0, target.length) as i:
            rest = target[i]
            for k, factor in enumerate(factors):
                rest -= factor * rows[first + k, i]
            target[i] = rest

    groups = weights.length // _ROWS_AT_ONCE
    with p.loop(0, groups) as group:
        subtract(group * _ROWS_AT_ONCE, _ROWS_AT_ONCE)
    with p.loop(groups * _ROWS_AT_ONCE, weights.length) as k:
        subtract(k, 1)
