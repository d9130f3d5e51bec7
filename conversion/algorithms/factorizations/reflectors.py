"""Householder reflectors, and the factorizations that are a fixed number of them.

A reflector is `1 - scale * v * v^H`. The first element of `v` is 1, and is not stored.
"""

from conversion.algorithms.factorizations.norms import (
    first_greatest,
    largest_part,
    length,
    part_size,
    power_of_two_below,
    scaled_length,
)
from conversion.algorithms.factorizations.products import dot_in_parts
from conversion.algorithms.factorizations.views import View, copy, each, fill, swap, update
from conversion.dialects import factorizations as ops
from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit.complex_numbers import conjugate, reciprocal, scaled_down
from conversion.emit.functions import copysign
from conversion.emit.procedures import Procedure


def make_reflector(p: Procedure, x: View) -> Scalar:
    """Builds the reflector that maps `x` onto its first axis, and gives its scale.

    `x` is overwritten with the real number that it maps to, followed by the tail of `v`.
    """
    head, tail, scale = x[0], x.after(1), p.variable(0, x.element)
    largest = largest_part(p, tail)
    with p.when(largest.ne(0) | head.imag.ne(0)):
        unit = power_of_two_below(maximum(largest, part_size(head)))
        head = scaled_down(head, unit)
        image = -copysign(scaled_length(p, x, unit), head.real)
        gap = head - image.to(head.type)
        factor = reciprocal(gap)
        update(p, tail, lambda y: scaled_down(y, unit) * factor)
        x[0] = image * unit
        scale.set(scaled_down(-gap, image))
    return scale.get()


def reflect(p: Procedure, v: View, scale: Scalar, target: View) -> None:
    """Multiplies `target` from the left by the reflector of `v` and `scale`."""
    with p.when(part_size(scale).ne(0)), p.loop(0, target.shape[1]) as j:
        column = target.column(j)
        step = scale * (column[0] + dot_in_parts(p, v.after(1).conjugated, column.after(1)))
        column[0] -= step
        with p.loop(1, v.length) as i:
            column[i] -= v[i] * step


def clear_first_column(p: Procedure, a: View) -> Scalar:
    """One step of QR. Gives the reflector's scale."""
    scale = make_reflector(p, a.column(0))
    reflect(p, a.column(0), conjugate(scale), a.after(0, 1))
    return scale


def set_identity(p: Procedure, a: View) -> None:
    fill(p, a, lambda i, j: where(i.eq(j), p.b.constant(1, a.element), 0))


def apply_to_identity(p: Procedure, packed: View, scales: View, q: View) -> None:
    """Multiplies the reflectors into `q`, which must start as the identity."""
    with p.loop_down(0, scales.length) as j:
        reflect(p, packed.after(j, j).column(0), scales[j], q.after(j, j))


def to_hessenberg(p: Procedure, a: View, scales: View) -> None:
    with p.loop(0, a.length - 1) as j:
        below = a.after(j + 1, j)
        scales[j] = clear_first_column(p, below)
        reflect(p, below.column(0), conjugate(scales[j]), a.after(0, j + 1).adjoint)


def hessenberg_basis(p: Procedure, packed: View, scales: View, q: View) -> None:
    set_identity(p, q)
    apply_to_identity(p, packed.after(1, 0), scales.cut(q.length - 1), q.after(1, 1))


def from_lower_triangle(p: Procedure, source: View, target: View) -> None:
    def element(i: Scalar, j: Scalar) -> Scalar:
        x = source[maximum(i, j), minimum(i, j)]
        return where(i.eq(j), x.real.to(x.type), where(i > j, x, conjugate(x)))

    fill(p, target, element)


def qr(op: ops.Qr, p: Procedure, source: View, a: View, scales: View) -> None:
    copy(p, source, a)
    a = a.transposed if op.transposed else a
    with p.loop(0, scales.length) as j:
        scales[j] = clear_first_column(p, a.after(j, j))


def householder_product(
    op: ops.HouseholderProduct, p: Procedure, packed: View, scales: View, q: View
) -> None:
    set_identity(p, q)
    apply_to_identity(p, packed, scales, q)


def hessenberg(op: ops.Hessenberg, p: Procedure, source: View, a: View, scales: View) -> None:
    copy(p, source, a)
    to_hessenberg(p, a, scales)


def tridiagonal(op: ops.Tridiagonal, p: Procedure, *arrays: View) -> None:
    """Reduces a Hermitian matrix to tridiagonal form, which is its Hessenberg form.

    As in LAPACK, an upper triangle is processed from its last row and column.
    """
    source, a, diagonal, beside, scales = (x.flipped(0, 1) if op.upper else x for x in arrays)
    from_lower_triangle(p, source, a)
    to_hessenberg(p, a, scales)
    fill(p, diagonal, lambda i: a[i, i].real)
    fill(p, beside, lambda i: a[i + 1, i].real)

    def tidy(i: Scalar, j: Scalar) -> None:
        a[i, j] = where(i < j, source[i, j], where(i.eq(j), diagonal[i].to(a.element), a[i, j]))

    each(p, a.shape, tidy)


def pivoted_qr(op: ops.PivotedQr, p: Procedure, *arrays: View) -> None:
    source, a, origins, scales = arrays
    copy(p, source, a)
    fill(p, origins, lambda j: j + 1)
    with p.loop(0, scales.length) as j:
        pivot = first_greatest(p, j, origins.length, lambda i: length(p, a.column(i).after(j)))
        swap(p, a.column(j), a.column(pivot))
        origins[j], origins[pivot] = origins[pivot], origins[j]
        scales[j] = clear_first_column(p, a.after(j, j))


def multiply_by_q(op: ops.Reflect, p: Procedure, *arrays: View) -> None:
    packed, scales, source, target = arrays
    copy(p, source, target)
    if op.from_right:
        target = target.adjoint
    is_adjoint = op.adjoint != op.from_right
    with (p.loop if is_adjoint else p.loop_down)(0, scales.length) as j:
        scale = conjugate(scales[j]) if is_adjoint else scales[j]
        reflect(p, packed.after(j, j).column(0), scale, target.after(j, 0))
