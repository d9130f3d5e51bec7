"""Comparing elements, and choosing between them."""

from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit.functions import bits_of
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import ANY_ELEMENT, BITS, COMPLEX, FLOAT
from hlo_frontend.lowering.scalar.table import compute, scalar_rule
from typeconv import FloatType, unsigned
from typeconv.floats import Specials

scalar_rule(hlo.Select, ANY_ELEMENT)(where)
scalar_rule(hlo.Maximum, BITS | FLOAT)(maximum)
scalar_rule(hlo.Minimum, BITS | FLOAT)(minimum)


def total_order_key(x: Scalar) -> Scalar:
    """An integer that orders as IEEE's total order does: -NaN, -inf, -0, 0, inf, NaN."""
    if not isinstance(x.type, FloatType):
        return x
    bits = bits_of(x)
    if not x.type.format.signed:
        return bits.viewed_as(unsigned(x.type.width))
    if x.type.format.specials is Specials.NAN_IS_NEGATIVE_ZERO:  # its one NaN counts as negative
        lowest = bits.integer_type.min
        return where((bits < 0) & bits.ne(lowest), lowest - bits, bits)
    return where(bits < 0, bits ^ bits.integer_type.max, bits)


@scalar_rule(hlo.Compare, BITS | FLOAT, with_op=True)
def compare(op: hlo.Compare, a: Scalar, b: Scalar) -> Scalar:
    if op.order == "TOTALORDER":
        a, b = total_order_key(a), total_order_key(b)
    return a.compare(op.direction.lower(), b)


def _lexicographic(relation: str, a: Scalar, b: Scalar) -> Scalar:
    return where(
        a.real.eq(b.real), a.imag.compare(relation, b.imag), a.real.compare(relation, b.real)
    )


@scalar_rule(hlo.Compare, COMPLEX, with_op=True)
def compare_complex(op: hlo.Compare, a: Scalar, b: Scalar) -> Scalar:
    return _lexicographic(op.direction.lower(), a, b)


@scalar_rule(hlo.Maximum, COMPLEX)
def complex_maximum(a: Scalar, b: Scalar) -> Scalar:
    return where(_lexicographic("gt", a, b), a, b)


@scalar_rule(hlo.Minimum, COMPLEX)
def complex_minimum(a: Scalar, b: Scalar) -> Scalar:
    return where(_lexicographic("lt", a, b), a, b)


@scalar_rule(hlo.Clamp, ANY_ELEMENT)
def clamp(low: Scalar, x: Scalar, high: Scalar) -> Scalar:
    return compute(hlo.Minimum, compute(hlo.Maximum, x, low), high)
