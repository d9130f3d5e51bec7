"""The functions that IREE lacks, or expands into formulas that fail on part of their domain."""

from math import exp, factorial, inf, log, nan, pi, sqrt

from conversion.dialects import math
from conversion.emit import Scalar, clamp, where
from conversion.emit import functions as f
from conversion.targets.repairs import APPROXIMATE, Repairs, expm1
from conversion.transforms import approximations
from typeconv import F32, F64, I32, I64


def _power(x: Scalar, y: Scalar) -> Scalar:
    """`pow` with C's special cases, which IREE's exp(y log x) lacks."""
    size = where(y.eq(0) | abs(x).eq(1), 1, abs(x).apply(math.PowF, y, attributes=APPROXIMATE))
    size = where(x.eq(-1) & f.is_nan(y), y, size)
    is_whole = f.floor(y).eq(y)
    is_odd = is_whole & f.floor(y * 0.5).ne(y * 0.5)
    has_no_root = (x < 0) & (x > -inf) & ~is_whole
    return where(has_no_root, nan, where(is_odd, f.copysign(size, x), size))


def _atan2(y: Scalar, x: Scalar) -> Scalar:
    angle = abs(y).apply(math.Atan2, abs(x), attributes=APPROXIMATE)
    angle = where(abs(x).eq(abs(y)), where(y.eq(0), y.like(0), pi / 4), angle)
    angle = where(f.is_nan(x) | f.is_nan(y), nan, where(f.sign_bit(x), pi - angle, angle))
    return f.copysign(angle, y)


def _cbrt(x: Scalar) -> Scalar:
    """The cube root as exp(log x / 3), refined by a step of Newton's method."""
    guess = f.copysign(f.exp(f.log(abs(x)) / 3), x)
    return where(x.eq(0) | f.is_inf(x), x, guess + (x / (guess * guess) - guess) / 3)


def _exp2(x: Scalar) -> Scalar:
    """2^x, with the whole part of x applied exactly, in two halves.

    IREE's is exp(x log 2), whose error grows with x.
    """
    x = clamp(-1100, x, 1100)
    whole = f.saturate(x, I32)
    result = f.exp((x - whole.to(F64)) * log(2))
    for half in (whole >> 1, whole - (whole >> 1)):
        result *= (half.to(I64) + F64.format.bias << F64.format.mantissa_bits).bitcast(F64)
    return result


def _erf_near_zero(x: Scalar) -> Scalar:
    series = [(-1) ** n / (factorial(n) * (2 * n + 1)) for n in range(13)]
    return x * f.polynomial(x * x, series) * (2 / sqrt(pi))


def _erfc_of_large(x: Scalar) -> Scalar:
    """The trapezoid rule, with steps of 1/2, on its integral of exp(-t^2) / (t^2 + x^2)."""
    square, total = x * x, x.like(0)
    for t in (n / 2 for n in range(13, 0, -1)):
        total += exp(-t * t) / (square + t * t)
    pole = where(x < 2 * pi, 2 / (1 - f.exp(x * (4 * pi))), 0)
    return where(x > 28, 0, f.exp(-square) * (1 / x + 2 * x * total) / (2 * pi) + pole)


def _erf(x: Scalar) -> Scalar:
    return where(abs(x) < 0.5, _erf_near_zero(x), f.copysign(1 - _erfc_of_large(abs(x)), x))


def _erfc(x: Scalar) -> Scalar:
    tail = _erfc_of_large(abs(x))
    return where(abs(x) < 0.5, 1 - _erf_near_zero(x), where(x < 0, 2 - tail, tail))


REPAIRS: Repairs = {
    (math.PowF, F32): _power,
    (math.Atan2, F32): _atan2,
    (math.Cbrt, F32): _cbrt,
    (math.Erfc, F32): approximations.erfc,
    (math.Sin, F32): approximations.sin,
    (math.Cos, F32): approximations.cos,
    (math.Tan, F32): approximations.tan,
    (math.PowF, F64): _power,
    (math.Cbrt, F64): _cbrt,
    (math.Exp2, F64): _exp2,
    (math.ExpM1, F64): expm1,
    (math.Log1p, F64): lambda x: approximations.log1p(x, f.log),
    (math.Erf, F64): _erf,
    (math.Erfc, F64): _erfc,
}
