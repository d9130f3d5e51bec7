"""Schur forms: a Hessenberg form, then QR steps with one complex shift or Francis's pair."""

from collections.abc import Sequence

import attrs

from conversion.algorithms.factorizations.iteration import iterate, report, rotate, rotation
from conversion.algorithms.factorizations.norms import is_negligible, normalize, part_size
from conversion.algorithms.factorizations.reflectors import hessenberg_basis, to_hessenberg
from conversion.algorithms.factorizations.views import View, copy, fill, update
from conversion.dialects.factorizations import Schur
from conversion.emit import Dim, Scalar, maximum, minimum, where
from conversion.emit.complex_numbers import conjugate, magnitude, scaled_down, scaled_up
from conversion.emit.functions import copysign, sqrt
from conversion.emit.procedures import Procedure
from conversion.emit.scalar import make_complex
from typeconv import ComplexType

SCRATCH = ["n"]
_TRIES_BEFORE_ODD_SHIFT = 10  # the usual shifts get nowhere on a cyclic permutation


def schur(op: Schur, p: Procedure, *arrays: View) -> None:
    source, values, info, t, z, scales = arrays
    copy(p, source, t)
    scale = normalize(p, t)
    converged = Similar(p, t, [z]).triangularize(scales, values)
    for view in (t, values):
        update(p, view, lambda x: scaled_up(x, scale))
    report(p, converged, scale, info, [values, t, z])


@attrs.frozen
class Similar:
    """A matrix held as `Z * T * Z^H`. Rotations change T and Z, but not this product."""

    p: Procedure
    t: View
    bases: Sequence[View]  # Z, or nothing where it is not wanted

    def triangularize(self, scales: View, values: View) -> Scalar:
        """Brings T, which must be normalized, to Schur form. Gives whether that converged."""
        p, t, n = self.p, self.t, self.t.length
        to_hessenberg(p, t, scales)
        for z in self.bases:
            hessenberg_basis(p, t, scales, z)
        fill(p, t, lambda i, j: where(i > j + 1, 0, t[i, j]))

        def splits_after(i: Scalar) -> Scalar:
            return is_negligible(t[i + 1, i], t[i, i], t[i + 1, i + 1])

        def sweep(first: Scalar, last: Scalar, tries: Scalar) -> Scalar | None:
            with p.when(first > 0):
                t[first, first - 1] = 0
            with p.when(last + 1 < n):
                t[last + 1, last] = 0
            is_stuck = (tries + 1).rem(_TRIES_BEFORE_ODD_SHIFT).eq(0)
            if isinstance(t.element, ComplexType):
                self._complex_sweep(first, last, is_stuck)
                return None
            is_pair = (first + 1).eq(last)
            with p.when(is_pair):
                self._standardize(first)
                is_block[last] = where(t[last, first].eq(0), is_block[last], 1)
            with p.when(~is_pair):
                self._real_sweep(first, last, is_stuck)
            return where(is_pair, 2, 0)

        is_block = scales  # whether each row is the second of a 2x2 block
        fill(p, is_block, lambda _: 0)
        converged = iterate(p, n, splits_after, sweep)
        fill(p, values, lambda i: t[i, i])
        with p.loop(1, n) as i:
            t[i, i - 1] = where(is_block[i].real.eq(0), 0, t[i, i - 1])
            with p.when(is_block[i].real.ne(0)):
                height = sqrt(abs(t[i - 1, i].real)) * sqrt(abs(t[i, i - 1].real))
                values[i - 1] = make_complex(t[i, i].real, height)
                values[i] = conjugate(values[i - 1])
        return converged

    def turn(self, k: Dim, c: Scalar, s: Scalar, first: Dim, last: Dim) -> None:
        """Rotates rows and columns `k` and `k + 1`.

        They must be zero left of `first` and below `last`.
        """
        rotate(self.p, self.t.after(0, first).adjoint, k, c, s)
        for matrix in (self.t.cut(last + 1, self.t.length), *self.bases):
            rotate(self.p, matrix, k, c, s)

    def _odd_shift(self, last: Scalar) -> Scalar:
        t = self.t
        return t[last, last] + (part_size(t[last, last - 1]) * 0.75).to(t.element)

    def _complex_sweep(self, first: Scalar, last: Scalar, is_stuck: Scalar) -> None:
        p, t = self.p, self.t
        shift = where(is_stuck, self._odd_shift(last), _nearer_eigenvalue(t, last - 1))
        with p.loop(first, last) as k:
            left = maximum(k - 1, first)
            c, s, _ = rotation(t[k, left] - where(k > first, 0, shift), t[k + 1, left])
            self.turn(k, c, s, left, minimum(k + 2, last))
            t[k + 1, left] = where(k > first, 0, t[k + 1, left])

    def _real_sweep(self, first: Scalar, last: Scalar, is_stuck: Scalar) -> None:
        """One double-shift step, by an eigenvalue of the last 2x2 block and its conjugate."""
        p, t = self.p, self.t
        usual, size = _nearer_eigenvalue(t, last - 1), abs(t[last, last - 1])
        shift = where(is_stuck, make_complex(self._odd_shift(last), size * 0.66), usual)
        corner = t.after(first, first)
        gap, height = corner[0, 0] - shift.real, abs(shift.imag)
        unit = abs(gap) + height + abs(corner[1, 0])
        below = corner[1, 0] / unit
        start = [
            gap * (gap / unit) + height * (height / unit) + below * corner[0, 1],
            below * (gap + (corner[1, 1] - shift.real)),
            below * corner[2, 1],
        ]
        with p.loop(first, last) as k:
            left, has_three = maximum(k - 1, first), k + 2 <= last
            x, y, z = (where(k > first, t[minimum(k + i, last), left], start[i]) for i in range(3))
            bottom, rest = minimum(k + 3, last), p.variable(y)
            with p.when(has_three):
                c, s, r = rotation(y, z)
                self.turn(k + 1, c, s, left, bottom)
                rest.set(r)
            self.turn(k, *rotation(x, rest.get())[:2], left, bottom)
            with p.when(k > first), p.loop(k + 1, minimum(k + 2, last) + 1) as i:
                t[i, left] = 0

    def _standardize(self, k: Scalar) -> None:
        """Makes a 2x2 block triangular or, for complex eigenvalues, its diagonal elements equal."""
        p, block = self.p, self.t.after(k, k)

        def half_gap() -> Scalar:
            return (block[0, 0] - block[1, 1]) * 0.5

        def discriminant() -> Scalar:
            return half_gap() * half_gap() + block[0, 1] * block[1, 0]

        with p.when(discriminant() < 0):
            skew = block[0, 1] + block[1, 0]
            twice_c, twice_s, _ = rotation(abs(skew), half_gap() * copysign(2, skew))
            c = sqrt((twice_c + 1) * 0.5)
            self.turn(k, c, twice_s / c * -0.5, k, k + 1)
            block[0, 0] = block[1, 1] = (block[0, 0] + block[1, 1]) * 0.5
        with p.when(discriminant() >= 0):
            reach = half_gap() + copysign(sqrt(discriminant()), half_gap())
            self.turn(k, *rotation(reach, block[1, 0])[:2], k, k + 1)
            block[1, 0] = 0


def _nearer_eigenvalue(t: View, k: Scalar) -> Scalar:
    """The eigenvalue of the 2x2 block at `k` that is nearer to the block's last element."""
    type = ComplexType(t[k, k].float_type)
    a, b, c, d = (t[k + i, k + j].to(type) for i in (0, 1) for j in (0, 1))
    half_gap = (a - d) * 0.5
    root = _a_square_root(half_gap * half_gap + b * c)
    is_aligned = (half_gap * conjugate(root)).real >= 0
    reach = half_gap + where(is_aligned, root, -root)
    size = magnitude(reach)
    offset = scaled_down(b * c * scaled_down(conjugate(reach), size), size)
    return where(size > 0, d - offset, d)


def _a_square_root(z: Scalar) -> Scalar:
    larger = sqrt((magnitude(z) + abs(z.real)) * 0.5)
    smaller = where(larger > 0, z.imag / larger * 0.5, 0)
    return where(z.real >= 0, make_complex(larger, smaller), make_complex(smaller, larger))
