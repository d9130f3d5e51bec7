"""General eigenproblems: balancing, a Schur form, then back substitution in complex numbers."""

from conversion.algorithms.factorizations.iteration import report, rotation
from conversion.algorithms.factorizations.norms import (
    epsilon,
    first_greatest,
    length,
    normalize,
    part_size,
    power_of_two_below,
)
from conversion.algorithms.factorizations.schur import Similar
from conversion.algorithms.factorizations.views import View, copy, fill, update
from conversion.dialects.factorizations import Eig
from conversion.emit import Scalar, clamp, maximum, where
from conversion.emit.complex_numbers import (
    conjugate,
    magnitude,
    reciprocal,
    scaled_down,
    scaled_up,
    squared_magnitude,
)
from conversion.emit.functions import sqrt
from conversion.emit.procedures import Procedure
from typeconv import I1, ComplexType

_MOST_BALANCING_ROUNDS = 100


def scratch_for(op: Eig) -> list[str]:
    return [
        "nn",
        "n",
        "real:n",
        *["nn", "complex:nn", "complex:nn", "complex:n"] * _has_vectors(op),
    ]


def _has_vectors(op: Eig) -> bool:
    return op.left or op.right


def eig(op: Eig, p: Procedure, source: View, values: View, info: View, *arrays: View) -> None:
    vectors, (t, scales, weights, *more) = (
        arrays[: op.left + op.right],
        arrays[op.left + op.right :],
    )
    copy(p, source, t)
    scale = normalize(p, t)
    _balance(p, t, weights)
    rescale = normalize(p, t)
    converged = Similar(p, t, more[:1]).triangularize(scales, values)
    if vectors:
        real_z, triangle, z, x = more
        copy(p, t, triangle)
        copy(p, real_z, z)
        is_real = not isinstance(t.element, ComplexType)
        if is_real:
            _split_pairs(Similar(p, triangle, [z]), values)
        if op.left:  # the right vectors of the adjoint, which is triangular from its other end
            _solve(p, triangle.adjoint.flipped(0, 1), z.flipped(1), x, vectors[0].flipped(1))
            fill(p, vectors[0], lambda i, j: scaled_down(vectors[0][i, j], weights[i]))
        if op.right:
            _solve(p, triangle, z, x, vectors[-1])
            fill(p, vectors[-1], lambda i, j: scaled_up(vectors[-1][i, j], weights[i]))
        for matrix in vectors:
            _standardize(p, matrix, values, is_real=is_real)
    update(p, values, lambda w: scaled_up(scaled_up(w, rescale), scale))
    report(p, converged, scale, info, [values, *vectors])


def _balance(p: Procedure, a: View, weights: View) -> None:
    """Scales each row and its column by a power of two, until their norms are about equal."""
    fill(p, weights, lambda _: 1)
    rounds, has_changed = p.variable(0), p.variable(True, I1)
    with p.as_long_as(lambda: has_changed.get() & (rounds.get() < _MOST_BALANCING_ROUNDS)):
        rounds.add(1)
        has_changed.set(False)
        with p.loop(0, a.length) as i:
            column, row = length(p, a.column(i)), length(p, a.row(i))
            limit = row.float_type.format.largest**0.5
            wanted = power_of_two_below(sqrt(row) / sqrt(column) * 2**0.5) * weights[i]
            factor = power_of_two_below(clamp(1 / limit, wanted, limit)) / weights[i]
            helps = column * factor + row / factor < (column + row) * 0.95
            with p.when((column > 0) & (row > 0) & helps):
                diagonal = a[i, i]
                update(p, a.column(i), lambda x: scaled_up(x, factor))
                update(p, a.row(i), lambda x: scaled_down(x, factor))
                a[i, i], weights[i] = diagonal, weights[i] * factor
                has_changed.set(True)


def _split_pairs(form: Similar, values: View) -> None:
    """Makes a real Schur form triangular."""
    t = form.t
    with form.p.loop(1, t.length) as i, form.p.when(values[i].imag < 0):
        c, s, _ = rotation(values[i - 1] - t[i, i], t[i, i - 1])
        form.turn(i - 1, c, s, i - 1, i)
        t[i - 1, i - 1], t[i, i] = values[i - 1], values[i]


def _solve(p: Procedure, t: View, z: View, x: View, vectors: View) -> None:
    """Computes the right eigenvectors of `Z * T * Z^H` by back substitution.

    `x` holds each eigenvector of T in turn, rescaled so that it never grows past 1.
    """
    with p.loop(0, t.length) as k:
        value, x[k] = t[k, k], 1
        least_gap = maximum(part_size(value), epsilon(value)) * epsilon(value)
        with p.loop_down(0, k) as i:
            gap = value - t[i, i]
            gap = where(part_size(gap) < least_gap, least_gap.to(gap.type), gap)
            x[i] = _dot(p, t.row(i), x, i + 1, k + 1) * reciprocal(gap)
            size = part_size(x[i])
            with p.when(size > 1):
                update(p, x.cut(k + 1).after(i), lambda y: scaled_down(y, size))
        fill(p, vectors.column(k), lambda i: _dot(p, z.row(i), x, 0, k + 1))


def _dot(p: Procedure, x: View, y: View, start: Scalar | int, stop: Scalar) -> Scalar:
    total = p.variable(0, x.element)
    with p.loop(start, stop) as i:
        total.add(x[i] * y[i])
    return total.get()


def _standardize(p: Procedure, vectors: View, values: View, *, is_real: bool) -> None:
    """Scales each eigenvector to length 1, with its largest element real.

    The eigenvectors of a real matrix are real, or come in conjugate pairs.
    """
    with p.loop(0, values.length) as k:
        v = vectors.column(k)
        normalize(p, v)
        peak = first_greatest(p, 0, v.length, lambda i: squared_magnitude(v[i]))
        phase = scaled_down(conjugate(v[peak]), magnitude(v[peak]))
        update(p, v, lambda x: x * phase)
        v[peak] = v[peak].real
        if is_real:
            with p.when(values[k].imag.eq(0)):
                update(p, v, lambda x: x.real)
        size = length(p, v)
        update(p, v, lambda x: scaled_down(x, size))
        if is_real:
            with p.when(values[k].imag < 0):
                copy(p, vectors.column(k - 1).conjugated, v)
