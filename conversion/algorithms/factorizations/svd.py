"""Singular values: a bidiagonal form, then the QR steps of Golub and Kahan."""

from collections.abc import Sequence

import attrs

from conversion.algorithms.factorizations.iteration import (
    iterate,
    report,
    rotate,
    rotation,
    sort_down,
)
from conversion.algorithms.factorizations.norms import is_negligible, normalize
from conversion.algorithms.factorizations.reflectors import (
    apply_to_identity,
    clear_first_column,
    hessenberg_basis,
    set_identity,
)
from conversion.algorithms.factorizations.views import View, copy, update
from conversion.dialects.factorizations import Svd
from conversion.emit import Scalar, where
from conversion.emit.functions import copysign
from conversion.emit.procedures import Procedure
from typeconv import I1

SCRATCH = ["mn", "k", "k", "real:k"]


def svd(op: Svd, p: Procedure, *arrays: View) -> None:
    source, values, info, *factors, a, left_scales, right_scales, beside = arrays
    copy(p, source, a)
    scale = normalize(p, a)

    def decompose(tall: View, *vectors: View) -> None:
        bidiagonal = _Bidiagonal(p, values, beside, vectors[:1], vectors[1:])
        bidiagonal.reduce(tall, left_scales, right_scales)
        converged = bidiagonal.diagonalize()
        update(p, values, lambda x: x * scale)
        report(p, converged, scale, info, [values, *vectors])

    tall_forms = [a, *factors[:1], *(x.adjoint for x in factors[1:])]
    is_tall = a.shape[0] >= a.shape[1]
    if is_tall is not False:
        with p.when(p.b.constant(is_tall, I1)):
            decompose(*tall_forms)
    if is_tall is not True:
        with p.when(~p.b.constant(is_tall, I1)):
            decompose(a.adjoint, *tall_forms[:0:-1])


@attrs.frozen
class _Bidiagonal:
    """`U * B * V^H`, where B has `d` on its diagonal and `e` above it."""

    p: Procedure
    d: View
    e: View
    lefts: Sequence[View]  # U and V, or nothing where they are not wanted
    rights: Sequence[View]

    def reduce(self, a: View, left_scales: View, right_scales: View) -> None:
        p, d, e = self.p, self.d, self.e
        with p.loop(0, d.length) as j:
            left_scales[j] = clear_first_column(p, a.after(j, j))
            d[j], e[j] = a[j, j].real, 0
            with p.when(j + 1 < d.length):
                right_scales[j] = clear_first_column(p, a.adjoint.after(j + 1, j))
                e[j] = a[j, j + 1].real
        for u in self.lefts:
            set_identity(p, u)
            apply_to_identity(p, a, left_scales, u)
        for v in self.rights:
            hessenberg_basis(p, a.adjoint, right_scales, v)

    def diagonalize(self) -> Scalar:
        p, d, e = self.p, self.d, self.e
        converged = iterate(p, d.length, lambda i: is_negligible(e[i], d[i], d[i + 1]), self._sweep)
        with p.loop(0, d.length) as j:
            for v in self.rights:
                update(p, v.column(j), lambda x: where(d[j] < 0, -x, x))
            d[j] = abs(d[j])
        sort_down(p, d, *self.lefts, *self.rights)
        return converged

    def _sweep(self, first: Scalar, last: Scalar, _: Scalar) -> None:
        p, d, e = self.p, self.d, self.e
        e[last] = 0
        with p.when(first > 0):
            e[first - 1] = 0
        is_singular = p.variable(False, I1)
        with p.loop(first, last + 1) as k:
            is_lost = is_negligible(d[k], e[k], e[where(k > first, k - 1, k)])
            d[k] = where(is_lost, 0, d[k])
            is_singular.set(is_singular.get() | is_lost)
        with p.when(is_singular.get()):
            self._sweep_without_shift(first, last)
        with p.when(~is_singular.get()):
            self._sweep_with_shift(first, last)

    def _turn(self, matrices: Sequence[View], k: Scalar, x: Scalar, y: Scalar) -> Sequence[Scalar]:
        c, s, r = rotation(x, y)
        for matrix in matrices:
            rotate(self.p, matrix, k, c, s)
        return c, s, r

    def _sweep_with_shift(self, first: Scalar, last: Scalar) -> None:
        """One QR step, shifted by the smaller singular value of the last 2x2 block."""
        p, d, e = self.p, self.d, self.e
        upper, lower = abs(d[last - 1]), abs(d[last])
        far, near = (rotation(x, e[last - 1])[2] for x in (upper + lower, upper - lower))
        shift = upper * (lower * 2 / (far + near))
        x = p.variable((abs(d[first]) - shift) * (copysign(1, d[first]) + shift / d[first]))
        bulge = p.variable(e[first])
        with p.loop(first, last) as k:
            c, s, r = self._turn(self.rights, k, x.get(), bulge.get())
            with p.when(k > first):
                e[k - 1] = r
            above, below = c * e[k] - s * d[k], c * d[k + 1]
            c, s, d[k] = self._turn(self.lefts, k, c * d[k] + s * e[k], s * d[k + 1])
            x.set(c * above + s * below)
            bulge.set(s * e[k + 1])
            d[k + 1], e[k + 1] = c * below - s * above, c * e[k + 1]
        e[last - 1] = x.get()

    def _sweep_without_shift(self, first: Scalar, last: Scalar) -> None:
        """Demmel and Kahan's zero-shift step, which moves a zero on the diagonal to the end."""
        p, d, e = self.p, self.d, self.e
        right_c, left_c, left_s = (p.variable(x, d.element) for x in (1, 1, 0))
        with p.loop(first, last) as k:
            c, s, r = self._turn(self.rights, k, d[k] * right_c.get(), e[k])
            right_c.set(c)
            with p.when(k > first):
                e[k - 1] = left_s.get() * r
            c, s, d[k] = self._turn(self.lefts, k, left_c.get() * r, d[k + 1] * s)
            left_c.set(c)
            left_s.set(s)
        corner = d[last] * right_c.get()
        d[last], e[last - 1] = corner * left_c.get(), corner * left_s.get()
