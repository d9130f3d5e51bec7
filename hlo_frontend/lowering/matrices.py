"""Factorizations and solvers as plain IR: a loop over columns, with whole-vector steps.

Each works on a tensor of shape `[batch, rows, columns]`, and follows the LAPACK routine of the
same purpose in its choice of pivots and signs. Steps are masked, so every shape stays as it is.
"""

from collections.abc import Callable, Sequence
from operator import mul

from conversion.emit import Builder, Dim, Scalar, maximum, minimum, where
from conversion.emit.complex_numbers import conjugate, is_zero, scaled_down
from conversion.emit.functions import copysign, sqrt
from conversion.ir import Value
from hlo_frontend.dialect.elementwise import Divide
from hlo_frontend.lowering.scalar import compute
from hlo_frontend.lowering.subscripts import each, folded, line, summed, with_line
from typeconv import I32, INDEX, ComplexType, Type

ROW, COLUMN = 1, 2


def _divide(x: Scalar, y: Scalar) -> Scalar:
    return compute(Divide, x, y)


def _size(x: Scalar) -> Scalar:
    """The cheap measure by which LAPACK chooses pivots."""
    return abs(x.real) + abs(x.imag) if isinstance(x.type, ComplexType) else abs(x)


def _part_of(matrices: Value) -> Type:
    element = matrices.type.element
    return element.part if isinstance(element, ComplexType) else element


def _repeat(
    b: Builder, count: Dim, step: Callable[..., Sequence[Value]], *state: Value
) -> list[Value]:
    return list(state) if count == 0 else b.for_range(0, count, step, state)


def transposed(b: Builder, matrices: Value, *, conjugated: bool = False) -> Value:
    return each(b, "bji->bij", [matrices], conjugate if conjugated else lambda x: x)


def first_along(
    b: Builder, subscripts: str, source: Value, holds: Callable[[Scalar], Scalar]
) -> Value:
    """For each `b`, the first `i` with such an element, counted from 1; else 0."""

    def earliest(x: Scalar, so_far: Scalar) -> Scalar:
        return minimum(so_far, where(holds(x), b.loop_index(1).to(I32) + 1, I32.max))

    first = folded(b, f"{subscripts}->b", [source], b.constant(I32.max, I32), earliest)
    return b.map([first], I32, lambda x: where(x.eq(I32.max), 0, x))


def first_on_diagonal(b: Builder, matrices: Value, holds: Callable[[Scalar], Scalar]) -> Value:
    batch, rows, columns = b.shape(matrices)
    square = b.slice(matrices, [0, 0, 0], [batch, *[minimum(rows, columns)] * 2])
    return first_along(b, "bii", square, holds)


def cholesky(b: Builder, matrices: Value) -> Value:
    """The lower factor, from the lower triangle. If there is none, a diagonal element shows it."""

    def step(j: Scalar, factor: Value) -> list[Value]:
        row = each(b, "bk->bk", [line(b, factor, ROW, j)], conjugate)
        taken = summed(b, "bik,bk->bi", [factor, row], mul)
        rest = each(b, "bi,bi->bi", [line(b, matrices, COLUMN, j), taken], lambda x, y: x - y)
        root = b.map([line(b, rest, ROW, j)], _part_of(matrices), lambda x: sqrt(x.real))

        def entry(x: Scalar, root: Scalar) -> Scalar:
            i = b.loop_index(ROW)
            return where(i > j, scaled_down(x, root), where(i.eq(j), root.to(x.type), 0))

        return [with_line(b, factor, COLUMN, j, each(b, "bi,b->bi", [rest, root], entry))]

    zeros = b.full(b.shape(matrices), 0, matrices.type.element)
    return _repeat(b, b.dim(matrices, ROW), step, zeros)[0]


def substitute(b: Builder, matrices: Value, rhs: Value, *, lower: bool, unit: bool) -> Value:
    """Solves `matrices @ x = rhs`, reading one triangle alone."""
    order = b.dim(matrices, ROW)

    def step(count: Scalar, solution: Value) -> list[Value]:
        i = count if lower else order - 1 - count
        row = line(b, matrices, ROW, i)
        solved = each(
            b,
            "bk->bk",
            [row],
            lambda x: where(b.loop_index(1).compare("lt" if lower else "gt", i), x, 0),
        )
        inputs = [
            line(b, rhs, ROW, i),
            summed(b, "bk,bkj->bj", [solved, solution], mul),
            line(b, row, 1, i),
        ]
        new = each(
            b,
            "bj,bj,b->bj",
            inputs,
            lambda y, taken, pivot: y - taken if unit else _divide(y - taken, pivot),
        )
        return [with_line(b, solution, ROW, i, new)]

    return _repeat(b, order, step, b.full(b.shape(rhs), 0, rhs.type.element))[0]


def _pivot_row(b: Builder, column: Value, j: Scalar) -> Value:
    """The first row from `j` on with the largest element; `j` if NaN is among them."""
    part = _part_of(column)
    sizes = each(b, "bi->bi", [column], lambda x: where(b.loop_index(1) >= j, _size(x), -1), part)
    largest = folded(b, "bi->b", [sizes], b.constant(0, part), maximum)

    def earliest(size: Scalar, largest: Scalar, so_far: Scalar) -> Scalar:
        return minimum(so_far, where(size.eq(largest), b.loop_index(1).to(I32), I32.max))

    first = folded(b, "bi,b->b", [sizes, largest], b.constant(I32.max, I32), earliest)
    return b.map([first], I32, lambda i: where(i.eq(I32.max), j.to(I32), i))


def lu(b: Builder, matrices: Value) -> list[Value]:
    """Both factors in one matrix, and for each step the row, from 0, that it swapped in."""
    batch, rows, columns = b.shape(matrices)
    element, steps = matrices.type.element, minimum(rows, columns)

    def step(j: Scalar, a: Value, pivots: Value) -> list[Value]:
        column, old_row = line(b, a, COLUMN, j), line(b, a, ROW, j)
        chosen = _pivot_row(b, column, j)
        new_row = b.tabulate(
            [batch, columns],
            element,
            lambda n, k: b.extract(a, [n, b.extract(chosen, [n]).to(INDEX), k]),
        )

        def multiplier(x: Scalar, displaced: Scalar, pivot: Scalar, chosen: Scalar) -> Scalar:
            x = where(b.loop_index(ROW).to(I32).eq(chosen), displaced, x)
            return where(is_zero(pivot), x, _divide(x, pivot))

        def eliminated(
            x: Scalar, factor: Scalar, old: Scalar, new: Scalar, chosen: Scalar
        ) -> Scalar:
            i, k = b.loop_index(ROW), b.loop_index(COLUMN)
            x = where(i.to(I32).eq(chosen), old, x)
            below = where(k < j, x, where(k.eq(j), factor, x - factor * new))
            return where(i < j, x, where(i.eq(j), new, below))

        corners = [line(b, row, 1, j) for row in (old_row, new_row)]
        factors = each(b, "bi,b,b,b->bi", [column, *corners, chosen], multiplier)
        a = each(b, "bik,bi,bk,bk,b->bik", [a, factors, old_row, new_row, chosen], eliminated)
        return [a, with_line(b, pivots, 1, j, chosen)]

    return _repeat(b, steps, step, matrices, b.full([batch, steps], 0, I32))


def _reflector(b: Builder, packed: Value, j: Scalar) -> Value:
    """The vector of the j-th reflection: zeros, a one, then what lies below the diagonal."""

    def entry(x: Scalar) -> Scalar:
        i = b.loop_index(ROW)
        return where(i > j, x, where(i.eq(j), x.like(1), 0))

    return each(b, "bi->bi", [line(b, packed, COLUMN, j)], entry)


def _reflected(b: Builder, a: Value, vector: Value, scale: Value, first_column: Scalar) -> Value:
    """`(1 - scale * vector * vector^H) @ a`, from one column on."""
    along = summed(b, "bi,bik->bk", [each(b, "bi->bi", [vector], conjugate), a], mul)

    def entry(x: Scalar, v: Scalar, along: Scalar, scale: Scalar) -> Scalar:
        return where(b.loop_index(COLUMN) >= first_column, x - v * (scale * along), x)

    return each(b, "bik,bi,bk,b->bik", [a, vector, along, scale], entry)


def qr(b: Builder, matrices: Value) -> list[Value]:
    """R with Householder's vectors below its diagonal, and the scale of each reflection."""
    batch, rows, columns = b.shape(matrices)
    element, part, steps = matrices.type.element, _part_of(matrices), minimum(rows, columns)

    def step(j: Scalar, a: Value, scales: Value) -> list[Value]:
        column = line(b, a, COLUMN, j)
        head = line(b, column, ROW, j)
        tail = each(b, "bi->bi", [column], lambda x: where(b.loop_index(ROW) > j, x, 0))
        # In units of the largest element, no square overflows or vanishes.
        peak = folded(b, "bi->b", [tail], b.constant(0, part), lambda x, m: maximum(m, _size(x)))

        def square(x: Scalar, head: Scalar, peak: Scalar) -> Scalar:
            x = scaled_down(x, maximum(peak, _size(head)))
            return (x * conjugate(x)).real

        def is_done(head: Scalar, peak: Scalar) -> Scalar:
            return peak.eq(0) & head.imag.eq(0)

        def diagonal(head: Scalar, peak: Scalar, squares: Scalar) -> Scalar:
            norm = maximum(peak, _size(head)) * sqrt(squares + square(head, head, peak))
            return where(is_done(head, peak), head.real, -copysign(norm, head.real))

        def scale_of(head: Scalar, peak: Scalar, beta: Scalar) -> Scalar:
            return where(is_done(head, peak), 0, scaled_down(beta.to(element) - head, beta))

        def packed(x: Scalar, head: Scalar, peak: Scalar, beta: Scalar) -> Scalar:
            i, corner = b.loop_index(ROW), beta.to(element)
            below = where(is_done(head, peak), x, _divide(x, head - corner))
            return where(i > j, below, where(i.eq(j), corner, x))

        squares = summed(b, "bi,b,b->b", [tail, head, peak], square, part)
        beta = b.map([head, peak, squares], part, diagonal)
        scale = b.map([head, peak, beta], element, scale_of)
        a = with_line(b, a, COLUMN, j, each(b, "bi,b,b,b->bi", [column, head, peak, beta], packed))
        a = _reflected(b, a, _reflector(b, a, j), b.map([scale], element, conjugate), j + 1)
        return [a, with_line(b, scales, 1, j, scale)]

    return _repeat(b, steps, step, matrices, b.full([batch, steps], 0, element))


def householder_product(b: Builder, packed: Value, scales: Value) -> Value:
    """The first columns of the Q that `qr` has packed."""
    count, element = b.dim(scales, 1), packed.type.element

    def step(done: Scalar, q: Value) -> list[Value]:
        j = count - 1 - done
        return [_reflected(b, q, _reflector(b, packed, j), line(b, scales, 1, j), j)]

    identity = b.tabulate(
        b.shape(packed), element, lambda _, i, k: where(i.eq(k), b.constant(1, element), 0)
    )
    return _repeat(b, count, step, identity)[0]


def solve_tridiagonal(b: Builder, bands: Sequence[Value], rhs: Value) -> list[Value]:
    """The three bands of U, from the diagonal up, and the solution. Rows are swapped as needed.

    An equation is one vector: its three coefficients, then its right-hand sides.
    """
    batch, order, width = b.shape(rhs)
    element = rhs.type.element
    equations = b.concatenate([*(b.add_unit_axes(x, [COLUMN]) for x in bands), rhs], COLUMN)

    def without_first(equation: Value) -> Value:
        def entry(n: Scalar, k: Scalar) -> Scalar:
            return where(k.eq(2), 0, b.extract(equation, [n, where(k < 2, k + 1, k)]))

        return b.tabulate([batch, width + 3], element, entry)

    def eliminate(i: Scalar, current: Value, upper: Value) -> list[Value]:
        following = line(b, equations, ROW, i + 1)
        inputs = [current, following, line(b, current, 1, 0), line(b, following, 1, 0)]

        def ordered(x: Scalar, y: Scalar, x0: Scalar, y0: Scalar) -> list[Scalar]:
            swaps = _size(y0) > _size(x0)
            return [where(swaps, p, q) for p, q in ((y, x), (x, y), (y0, x0), (x0, y0))]

        def remainder(*scalars: Scalar) -> Scalar:
            top, bottom, top0, bottom0 = ordered(*scalars)
            return bottom - _divide(bottom0, top0) * top

        top = each(b, "bk,bk,b,b->bk", inputs, lambda *scalars: ordered(*scalars)[0])
        rest = each(b, "bk,bk,b,b->bk", inputs, remainder)
        return [without_first(rest), with_line(b, upper, ROW, i, top)]

    first = without_first(line(b, equations, ROW, 0))
    last, upper = _repeat(b, order - 1, eliminate, first, equations)
    upper = with_line(b, upper, ROW, order - 1, last)

    def solve(done: Scalar, solution: Value, next_1: Value, next_2: Value) -> list[Value]:
        equation = line(b, upper, ROW, order - 1 - done)

        def unknown(
            y: Scalar, x1: Scalar, x2: Scalar, u0: Scalar, u1: Scalar, u2: Scalar
        ) -> Scalar:
            return _divide(y - where(done > 0, u1 * x1, 0) - where(done > 1, u2 * x2, 0), u0)

        coefficients = [line(b, equation, 1, k) for k in range(3)]
        inputs = [b.slice_along(equation, 1, 3, width), next_1, next_2, *coefficients]
        x = each(b, "bk,bk,bk,b,b,b->bk", inputs, unknown)
        return [with_line(b, solution, ROW, order - 1 - done, x), x, next_1]

    zeros = b.full([batch, width], 0, element)
    solution = _repeat(b, order, solve, rhs, zeros, zeros)[0]
    return [*(line(b, upper, COLUMN, k) for k in range(3)), solution]
