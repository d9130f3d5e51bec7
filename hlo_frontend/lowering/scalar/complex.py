"""Complex numbers, through their parts. No intermediate overflows where the result does not."""

from math import inf

from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit.functions import is_finite, is_inf, sqrt
from conversion.emit.scalar import make_complex
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import COMPLEX, INEXACT
from hlo_frontend.lowering.scalar.table import scalar_rule
from typeconv import ComplexType


def is_zero(z: Scalar) -> Scalar:
    return z.real.eq(0) & z.imag.eq(0)


def scaled_down(z: Scalar, divisor: Scalar) -> Scalar:
    """A real or complex number over a real one."""
    if not isinstance(z.type, ComplexType):
        return z / divisor
    return make_complex(z.real / divisor, z.imag / divisor)


@scalar_rule(chlo.Conj, INEXACT)
def conjugate(z: Scalar) -> Scalar:
    return make_complex(z.real, -z.imag) if isinstance(z.type, ComplexType) else z


@scalar_rule(chlo.Square, COMPLEX)
def square(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    cancels = is_finite(x) & abs(x).eq(abs(y))  # where x + y may overflow
    return make_complex(where(cancels, 0, (x - y) * (x + y)), x * y * 2)


@scalar_rule(hlo.Abs, COMPLEX)
def magnitude(z: Scalar) -> Scalar:
    x, y = abs(z.real), abs(z.imag)
    big, small = maximum(x, y), minimum(x, y)
    ratio = where(big.eq(small), 1.0, small / big)  # also covers 0/0 and inf/inf
    return where(is_inf(x) | is_inf(y), inf, big * sqrt(1 + ratio * ratio))


@scalar_rule(hlo.Sign, COMPLEX)
def sign(z: Scalar) -> Scalar:
    length = magnitude(z)
    return where(length.eq(0), z, scaled_down(z, length))


@scalar_rule(hlo.Divide, COMPLEX)
def divide(z: Scalar, w: Scalar) -> Scalar:
    """Smith's method: both are scaled by the larger part of the divisor."""
    a, b, c, d = z.real, z.imag, w.real, w.imag
    is_flat = abs(c) >= abs(d)
    big, small = where(is_flat, c, d), where(is_flat, d, c)
    ratio = where(small.eq(0), small, small / big)
    scale = big + small * ratio
    real = where(is_flat, a + b * ratio, a * ratio + b)
    imag = where(is_flat, b - a * ratio, b * ratio - a)
    return make_complex(real / scale, imag / scale)
