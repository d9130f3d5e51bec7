"""Hermitian eigenproblems: a tridiagonal form, then QR steps with Wilkinson's shift."""

from conversion.algorithms.factorizations.iteration import (
    iterate,
    report,
    rotate,
    rotation,
    sort_down,
)
from conversion.algorithms.factorizations.norms import is_negligible, normalize
from conversion.algorithms.factorizations.reflectors import (
    from_lower_triangle,
    hessenberg_basis,
    to_hessenberg,
)
from conversion.algorithms.factorizations.views import View, fill, update
from conversion.dialects.factorizations import Eigh
from conversion.emit import Scalar, minimum, where
from conversion.emit.functions import copysign
from conversion.emit.procedures import Procedure

SCRATCH = ["nn", "n", "real:n"]


def eigh(op: Eigh, p: Procedure, *arrays: View) -> None:
    source, d, info, *vectors, a, scales, e = arrays  # `d` is the diagonal, and `e` is beside it
    n = d.length
    from_lower_triangle(p, source.adjoint if op.upper else source, a)
    scale = normalize(p, a)
    to_hessenberg(p, a, scales)
    for q in vectors:
        hessenberg_basis(p, a, scales, q)
    fill(p, d, lambda i: a[i, i].real)
    fill(p, e, lambda i: where(i < n - 1, a[minimum(i + 1, n - 1), i].real, 0))

    def sweep(first: Scalar, last: Scalar, _: Scalar) -> None:
        half_gap, corner = (d[last - 1] - d[last]) * 0.5, e[last - 1]
        radius = rotation(half_gap, corner)[2]
        shift = d[last] - corner * (corner / (half_gap + copysign(radius, half_gap)))
        x, bulge = p.variable(d[first] - shift), p.variable(e[first])
        e[last] = 0
        with p.loop(first, last) as k:
            c, s, r = rotation(x.get(), bulge.get())
            with p.when(k > 0):
                e[k - 1] = where(k > first, r, 0)
            t = s * (d[k + 1] - d[k]) + c * e[k] * 2
            d[k], d[k + 1] = d[k] + s * t, d[k + 1] - s * t
            x.set(c * t - e[k])
            bulge.set(s * e[k + 1])
            e[k + 1] *= c
            for q in vectors:
                rotate(p, q, k, c, s)
        e[last - 1] = x.get()

    converged = iterate(p, n, lambda i: is_negligible(e[i], d[i], d[i + 1]), sweep)
    sort_down(p, d.flipped(0), *(q.flipped(1) for q in vectors))
    update(p, d, lambda x: x * scale)
    report(p, converged, scale, info, [d, *vectors])
