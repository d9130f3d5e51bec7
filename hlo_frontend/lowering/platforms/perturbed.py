"""The tridiagonal solve that gives a finite answer for a singular matrix, for inverse iteration.

Like LAPACK's lagtf and lagts, it chooses pivots by their size within their rows, and moves a pivot
away from zero where dividing by it would overflow.
"""

from functools import reduce
from operator import add

from conversion.emit import Builder, Scalar, maximum, where
from conversion.emit.complex_numbers import is_zero, pivot_size
from conversion.emit.functions import copysign
from conversion.ir import Value
from hlo_frontend.dialect.elementwise import Divide
from hlo_frontend.lowering.algebra import Batch, lapack_call, require_bands
from hlo_frontend.lowering.custom_calls import Call
from hlo_frontend.lowering.matrices import COLUMN, ROW
from hlo_frontend.lowering.scalar import compute
from hlo_frontend.lowering.subscripts import each, folded, line, with_line
from typeconv import I1, ComplexType, Type

_BANDS = 3


@lapack_call("tridiagonal_solve_perturbed_ffi")
def solve_perturbed(call: Call, b: Builder) -> list[Value]:
    *bands, rhs = call.expect(4, 1)
    batch = Batch(b, rhs)
    require_bands(call, b, bands, rhs)
    columns = [b.add_unit_axes(batch.flat(band, 1), [COLUMN]) for band in bands]
    flat = batch.flat(rhs)
    if 0 in rhs.type.shape:
        return [rhs]

    def solved() -> list[Value]:
        return [_substitute(b, *_eliminate(b, b.concatenate([*columns, flat], COLUMN)), flat)]

    return batch.restored(*b.if_else(b.dim(flat, ROW) > 0, solved, lambda: [flat]))


def _part(element: Type) -> Type:
    return element.part if isinstance(element, ComplexType) else element


def _coefficients(b: Builder, equation: Value) -> list[Value]:
    return [line(b, equation, 1, k) for k in range(_BANDS)]


def _eliminate(b: Builder, equations: Value) -> tuple[Value, Value]:
    """Gaussian elimination.

    It gives the equations of U, and the size of its largest element. An equation is one vector: its
    three coefficients, then its right-hand sides.
    """
    batch, order, width = b.shape(equations)
    element, part = equations.type.element, _part(equations.type.element)

    def inside(x: Scalar) -> Scalar:  # the last equation has no third unknown
        return where(b.loop_index(ROW).eq(order - 1) & b.loop_index(COLUMN).eq(2), 0, x)

    equations = b.map([equations], element, inside)

    def without_first(equation: Value) -> Value:
        """Drops the first coefficient, and pads with -0.

        Then `-0 - x` is exactly `-x`, which matters since a zero pivot moves by its sign.
        """

        def entry(n: Scalar, k: Scalar) -> Scalar:
            return where(k.eq(2), -0.0, b.extract(equation, [n, where(k < 2, k + 1, k)]))

        return b.tabulate([batch, width], element, entry)

    def weight(equation: Value) -> Value:
        return b.map(_coefficients(b, equation), part, lambda *xs: reduce(add, map(pivot_size, xs)))

    def largest(equation: Value) -> Value:
        return b.map(
            _coefficients(b, equation), part, lambda *xs: reduce(maximum, map(pivot_size, xs))
        )

    def is_better(old: Scalar, old_weight: Scalar, new: Scalar, new_weight: Scalar) -> Scalar:
        return ~is_zero(new) & (
            is_zero(old) | (pivot_size(new) / new_weight > pivot_size(old) / old_weight)
        )

    def chosen(condition: Value, first: Value, second: Value) -> Value:
        return each(b, "b,bk,bk->bk", [condition, first, second], where, element)

    def remainder(
        bottom: Scalar, top: Scalar, bottom0: Scalar, top0: Scalar, new0: Scalar
    ) -> Scalar:
        return where(is_zero(new0), bottom, bottom - compute(Divide, bottom0, top0) * top)

    def step(i: Scalar, upper: Value, old: Value, old_weight: Value, peak: Value) -> list[Value]:
        new = line(b, equations, ROW, i + 1)
        new_weight = weight(new)
        swaps = b.map(
            [line(b, old, 1, 0), old_weight, line(b, new, 1, 0), new_weight], I1, is_better
        )
        top, bottom = chosen(swaps, new, old), chosen(swaps, old, new)
        inputs = [bottom, top, *(line(b, x, 1, 0) for x in (bottom, top, new))]
        rest = without_first(each(b, "bk,bk,b,b,b->bk", inputs, remainder))
        # jaxlib leaves the last row but one out of the measure, which sets the answer's scale.
        peak = b.map(
            [peak, largest(top)], part, lambda x, y: where(i < order - 2, maximum(x, y), x)
        )
        rest_weight = b.map([swaps, weight(rest), new_weight], part, where)
        return [with_line(b, upper, ROW, i, top), rest, rest_weight, peak]

    first = without_first(line(b, equations, ROW, 0))
    state = [equations, first, weight(first), largest(first)]
    upper, last, _, peak = state if order == 1 else b.for_range(0, order - 1, step, state)
    return with_line(b, upper, ROW, order - 1, last), b.map([peak, largest(last)], part, maximum)


def _substitute(b: Builder, upper: Value, peak: Value, rhs: Value) -> Value:
    batch, order, width = b.shape(rhs)

    def step(done: Scalar, solution: Value, next_1: Value, next_2: Value) -> list[Value]:
        equation = line(b, upper, ROW, order - 1 - done)
        pivot, *others = _coefficients(b, equation)
        inputs = [b.slice_along(equation, 1, _BANDS, width), next_1, next_2, *others]
        rest = each(b, "bk,bk,bk,b,b->bk", inputs, lambda y, x1, x2, u1, u2: y - u1 * x1 - u2 * x2)
        inputs = [rest, _safe_pivot(b, pivot, rest, peak)]
        x = each(b, "bk,b->bk", inputs, lambda y, pivot: compute(Divide, y, pivot))
        return [with_line(b, solution, ROW, order - 1 - done, x), x, next_1]

    zeros = b.full([batch, width], 0, rhs.type.element)
    solution: Value = b.for_range(0, order, step, [rhs, zeros, zeros])[0]
    return solution


def _safe_pivot(b: Builder, pivot: Value, dividends: Value, peak: Value) -> Value:
    """Moves a pivot away from zero until no quotient overflows.

    The first step is a rounding error of `peak`, and each next one is twice as large.
    """
    zero = b.constant(0, peak.type.element)
    limits = zero.float_type.format
    largest = folded(
        b, "bk->b", [dividends], zero, lambda x, so_far: maximum(so_far, pivot_size(x))
    )

    def is_unsafe(pivot: Scalar, largest: Scalar) -> Scalar:
        size = pivot_size(pivot)
        return is_zero(pivot) | ((size < 1) & (largest * limits.smallest_normal > size))

    def any_unsafe(pivot: Value, _: Value) -> Scalar:
        none = b.constant(0, I1)
        found = folded(
            b, "b,b->", [pivot, largest], none, lambda p, x, seen: seen | is_unsafe(p, x)
        )
        return b.extract(found)

    def moved(pivot: Scalar, largest: Scalar, nudge: Scalar) -> Scalar:
        return where(is_unsafe(pivot, largest), pivot + nudge.to(pivot.type), pivot)

    def move(pivot: Value, nudge: Value) -> list[Value]:
        pivot = b.map([pivot, largest, nudge], pivot.type.element, moved)
        return [pivot, b.map([nudge], zero.type, lambda x: x * 2)]

    def first_nudge(peak: Scalar, pivot: Scalar) -> Scalar:
        return copysign(maximum(peak * limits.epsilon, limits.smallest_normal), pivot.real)

    nudge = b.map([peak, pivot], zero.type, first_nudge)
    safe: Value = b.while_loop(any_unsafe, move, [pivot, nudge])[0]
    return safe
