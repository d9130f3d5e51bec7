"""Functions of complex numbers, through their parts.

On a branch cut, `log`, `atan` and `atanh` read the sign of a zero; the others take it as positive,
as XLA's do. No intermediate overflows where the result does not.
"""

import math
from collections.abc import Callable
from math import inf, nan, pi

from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit import functions as f
from conversion.emit.complex_numbers import is_zero, magnitude, quotient, scaled_down
from conversion.emit.scalar import make_complex
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import COMPLEX
from hlo_frontend.lowering.scalar import elementary as real
from hlo_frontend.lowering.scalar.table import scalar_rule


def _times_i(z: Scalar) -> Scalar:
    return make_complex(-z.imag, z.real)


def _over_i(z: Scalar) -> Scalar:
    return make_complex(z.imag, -z.real)


def _sideways(function: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    """From a hyperbolic function to the circular one, or back."""
    return lambda z: _over_i(function(_times_i(z)))


def _negated_below(x: Scalar, side: Scalar) -> Scalar:
    return where(side < 0, -x, x)


def _is_unbounded(z: Scalar) -> Scalar:
    return f.is_inf(z.real) | f.is_inf(z.imag)


# Exponentials


@scalar_rule(hlo.Exp, COMPLEX)
def exp(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    length = f.exp(x)

    def times(factor: Scalar) -> Scalar:
        return where(f.is_inf(length), real.half_exp_times(x, factor * 2), length * factor)

    return make_complex(times(f.cos(y)), where(y.eq(0), y, times(f.sin(y))))


@scalar_rule(hlo.Expm1, COMPLEX)
def expm1(z: Scalar) -> Scalar:
    """`exp(z) - 1`. A zero in the result is +0, as in XLA."""
    whole, grown, half_sine = exp(z), f.expm1(z.real), f.sin(z.imag * 0.5)
    cos_less_one = -2 * half_sine * half_sine
    near = grown * cos_less_one + grown + cos_less_one
    return make_complex(where(z.real > 1, whole.real - 1, near), where(z.imag.eq(0), 0, whole.imag))


@scalar_rule(hlo.Exp2, COMPLEX)
def exp2(z: Scalar) -> Scalar:
    return exp(make_complex(z.real * math.log(2), z.imag * math.log(2)))


scalar_rule(hlo.Logistic, COMPLEX)(lambda z: quotient(z.like(1), 1 + exp(-z)))


@scalar_rule(chlo.Sinh, COMPLEX)
def sinh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return make_complex(real.sinh(x, f.cos(y)), where(y.eq(0), y, real.cosh(x, f.sin(y))))


@scalar_rule(chlo.Cosh, COMPLEX)
def cosh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return make_complex(real.cosh(x, f.cos(y)), where(y.eq(0), y, real.sinh(x, f.sin(y))))


@scalar_rule(hlo.Tanh, COMPLEX)
def tanh(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    s, sine, cosine = real.sinh(x), f.sin(y), f.cos(y)
    scale = s * s + cosine * cosine
    near = make_complex(s * real.cosh(x) / scale, sine * cosine / scale)
    fading = where(f.is_inf(x), 0, 4 * sine * cosine * f.exp(-2 * abs(x)))
    return where(abs(x) > real.ONE_SIDED, make_complex(f.copysign(1, x), fading), near)


scalar_rule(hlo.Sine, COMPLEX)(_sideways(sinh))
scalar_rule(hlo.Cosine, COMPLEX)(lambda z: cosh(_times_i(z)))
scalar_rule(hlo.Tan, COMPLEX)(_sideways(tanh))
scalar_rule(chlo.Tan, COMPLEX)(_sideways(tanh))


# Logarithms, powers and roots


def _squares_plus(x: Scalar, y: Scalar, total: Scalar) -> Scalar:
    """`x**2 + y**2 + total`, with every rounding error added back, since it may nearly cancel."""
    error = x.like(0)
    for part in (x, y):
        square = part * part
        rounded = total + square
        added = rounded - total
        error += (total - (rounded - added)) + (square - added) + f.fma(part, part, -square)
        total = rounded
    return total + error


def _log_length(x: Scalar, y: Scalar, square_less_one: Scalar | None = None) -> Scalar:
    """`log(hypot(x, y))`.

    A result near 0 is accurate only with `square_less_one`, which is `x**2 + y**2 - 1`.
    """
    big, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = where(big.eq(small), 1.0, small / big)
    far = where(f.is_inf(x) | f.is_inf(y), inf, f.log(big) + f.log1p(ratio * ratio) * 0.5)
    if square_less_one is None:
        return far
    return where((big > 0.5) & (big < 2), f.log1p(square_less_one) * 0.5, far)


@scalar_rule(hlo.Log, COMPLEX)
def log(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return make_complex(_log_length(x, y, _squares_plus(x, y, x.like(-1))), f.atan2(y, x))


@scalar_rule(hlo.Log1p, COMPLEX)
def log1p(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return make_complex(_log_length(1 + x, y, _squares_plus(x, y, x * 2)), f.atan2(y, 1 + x))


scalar_rule(hlo.Log2, COMPLEX)(lambda z: scaled_down(log(z), z.real.like(math.log(2))))


@scalar_rule(hlo.Power, COMPLEX)
def power(z: Scalar, w: Scalar) -> Scalar:
    """A part of the exponent that is 0 adds nothing, even to an infinite logarithm."""
    logarithm, c, d = log(z), w.real, w.imag
    length, angle = logarithm.real, logarithm.imag
    exponent = make_complex(c * length - d * angle, c * angle + where(d.eq(0), 0, d * length))
    of_zero = where((c > 0) & d.eq(0), z.like(0), complex(nan, nan))
    return where(is_zero(w) | is_zero(z - 1), 1, where(is_zero(z), of_zero, exp(exponent)))


@scalar_rule(hlo.Sqrt, COMPLEX)
def sqrt(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    # An exact change of scale keeps the sum below from overflowing, or from being subnormal.
    is_large = maximum(abs(x), abs(y)) > 1
    scale, back = where(is_large, x.like(0.25), 2.0**54), where(is_large, x.like(2), 2.0**-27)
    scaled = make_complex(x * scale, y * scale)
    major = f.sqrt((abs(scaled.real) + magnitude(scaled)) * 0.5) * back
    minor = where(major.eq(0), 0, abs(y) / (major * 2))
    minor, major = (where(f.is_inf(y), inf, part) for part in (minor, major))
    return make_complex(where(x < 0, minor, major), _negated_below(where(x < 0, major, minor), y))


@scalar_rule(hlo.Rsqrt, COMPLEX)
def rsqrt(z: Scalar) -> Scalar:
    root = sqrt(make_complex(z.real, abs(z.imag)))
    length = magnitude(root)
    inverse = scaled_down(scaled_down(root, length), length)
    finite = make_complex(inverse.real, f.copysign(inverse.imag, -z.imag))
    return where(is_zero(z), complex(inf, nan), where(_is_unbounded(z), 0, finite))


@scalar_rule(hlo.Cbrt, COMPLEX)
def cbrt(z: Scalar) -> Scalar:
    length = f.cbrt(magnitude(make_complex(z.real * 0.125, z.imag * 0.125))) * 2
    angle = f.atan2(z.imag, z.real) / 3
    return make_complex(length * f.cos(angle), where(angle.eq(0), angle, length * f.sin(angle)))


@scalar_rule(hlo.Atan2, COMPLEX)
def atan2(y: Scalar, x: Scalar) -> Scalar:
    return _over_i(log(quotient(x + _times_i(y), sqrt(x * x + y * y))))


# Inverse trigonometric and hyperbolic functions


def _arc(z: Scalar) -> tuple[Scalar, Scalar]:
    """Gives `leg` and `height`, where `asin(z)` is `atan2(z.real, leg) ± i height`.

    The products are Kahan's, and do not cancel.
    """
    x, y = abs(z.real), abs(z.imag)
    below, above = sqrt(make_complex(1 - x, y)), sqrt(make_complex(1 + x, y))
    leg = below.real * above.real + below.imag * above.imag
    height = real.asinh(below.real * above.imag + below.imag * above.real)
    is_far = maximum(x, y) > real.HUGE
    return where(is_far, y, leg), where(is_far, _log_length(x, y) + math.log(2), height)


scalar_rule(chlo.ArcKernel, COMPLEX)(lambda z: make_complex(*_arc(z)))


@scalar_rule(chlo.Asin, COMPLEX)
def asin(z: Scalar) -> Scalar:
    leg, height = _arc(z)
    return make_complex(f.atan2(z.real, leg), _negated_below(height, z.imag))


@scalar_rule(chlo.Acos, COMPLEX)
def acos(z: Scalar) -> Scalar:
    leg, height = _arc(z)
    return make_complex(f.atan2(leg, z.real), -_negated_below(height, z.imag))


@scalar_rule(chlo.Acosh, COMPLEX)
def acosh(z: Scalar) -> Scalar:
    leg, height = _arc(z)
    return make_complex(height, _negated_below(f.atan2(leg, z.real), z.imag))


scalar_rule(chlo.Asinh, COMPLEX)(_sideways(asin))


@scalar_rule(chlo.Atanh, COMPLEX)
def atanh(z: Scalar) -> Scalar:
    x, y = abs(z.real), z.imag
    gap = 1 - x
    length = f.log1p(4 * x / (gap * gap + y * y)) * 0.25
    beside_pole = (math.log(2) - f.log(abs(y))) * 0.5
    length = where(gap.eq(0) & (abs(y) < 1 / real.HUGE), beside_pole, length)
    angle = f.atan2(2 * y, gap * (1 + x) - y * y) * 0.5
    is_far, radius = maximum(x, abs(y)) > real.HUGE, magnitude(make_complex(x * 0.5, y * 0.5))
    length = where(is_far, where(f.is_inf(radius), 0, x / radius * 0.25 / radius), length)
    return make_complex(f.copysign(length, z.real), where(is_far, f.copysign(pi / 2, y), angle))


scalar_rule(chlo.Atan, COMPLEX)(_sideways(atanh))
