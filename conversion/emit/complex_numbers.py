"""Functions of a Scalar that may be real or complex."""

from math import inf

from conversion.emit.functions import is_inf, sqrt
from conversion.emit.scalar import Scalar, make_complex, maximum, minimum, where
from typeconv import ComplexType


def is_zero(z: Scalar) -> Scalar:
    return z.real.eq(0) & z.imag.eq(0)


def conjugate(z: Scalar) -> Scalar:
    return make_complex(z.real, -z.imag) if isinstance(z.type, ComplexType) else z


def scaled_down(z: Scalar, divisor: Scalar) -> Scalar:
    """Divides `z` by a real number."""
    if not isinstance(z.type, ComplexType):
        return z / divisor
    return make_complex(z.real / divisor, z.imag / divisor)


def scaled_up(z: Scalar, factor: Scalar | float) -> Scalar:
    """Multiplies `z` by a real number."""
    if not isinstance(z.type, ComplexType):
        return z * factor
    return make_complex(z.real * factor, z.imag * factor)


def magnitude(z: Scalar) -> Scalar:
    """The absolute value, computed so that it overflows only if the result does."""
    x, y = abs(z.real), abs(z.imag)
    big, small = maximum(x, y), minimum(x, y)
    ratio = where(big.eq(small), 1.0, small / big)  # also covers 0/0 and inf/inf
    return where(is_inf(x) | is_inf(y), inf, big * sqrt(1 + ratio * ratio))


def squared_magnitude(z: Scalar) -> Scalar:
    return z.real * z.real + z.imag * z.imag if isinstance(z.type, ComplexType) else z * z


def reciprocal(z: Scalar) -> Scalar:
    """`1 / z`, for a number whose squared magnitude neither overflows nor underflows."""
    if not isinstance(z.type, ComplexType):
        return 1 / z
    return scaled_down(conjugate(z), squared_magnitude(z))


def quotient(z: Scalar, w: Scalar) -> Scalar:
    """`z / w` by Smith's method, which scales both by the larger part of the divisor."""
    if not isinstance(z.type, ComplexType):
        return z / w
    a, b, c, d = z.real, z.imag, w.real, w.imag
    is_flat = abs(c) >= abs(d)
    big, small = where(is_flat, c, d), where(is_flat, d, c)
    ratio = where(small.eq(0), small, small / big)
    scale = big + small * ratio
    real = where(is_flat, a + b * ratio, a * ratio + b)
    imag = where(is_flat, b - a * ratio, b * ratio - a)
    return make_complex(real / scale, imag / scale)


def pivot_size(z: Scalar) -> Scalar:
    """|real| + |imag|, the cheap measure by which LAPACK chooses pivots."""
    return abs(z.real) + abs(z.imag) if isinstance(z.type, ComplexType) else abs(z)
