"""Functions of real floating-point Scalars, and conversions that are defined on every input."""

from collections.abc import Callable, Sequence
from math import inf

from conversion.dialects import math
from conversion.emit.scalar import Operand, Scalar, where
from conversion.ir import Operation
from typeconv import F32, FloatType, IntegerType


def _unary(kind: type[Operation]) -> Callable[[Scalar], Scalar]:
    return lambda x: x.apply(kind)


ceil, floor, trunc = map(_unary, (math.Ceil, math.Floor, math.Trunc))
round_away, round_even = map(_unary, (math.Round, math.RoundEven))
sqrt, rsqrt, cbrt = map(_unary, (math.Sqrt, math.Rsqrt, math.Cbrt))
exp, exp2, expm1 = map(_unary, (math.Exp, math.Exp2, math.ExpM1))
log, log2, log1p = map(_unary, (math.Log, math.Log2, math.Log1p))
sin, cos, tan, tanh = map(_unary, (math.Sin, math.Cos, math.Tan, math.Tanh))
erf, erfc = map(_unary, (math.Erf, math.Erfc))


def power(base: Scalar, exponent: Operand) -> Scalar:
    return base.apply(math.PowF, exponent)


def atan2(y: Scalar, x: Operand) -> Scalar:
    return y.apply(math.Atan2, x)


def copysign(magnitude: Operand, sign: Scalar) -> Scalar:
    return sign.like(magnitude).apply(math.CopySign, sign)


def fma(a: Scalar, b: Operand, addend: Operand) -> Scalar:
    return a.apply(math.Fma, b, addend)


def is_nan(x: Scalar) -> Scalar:
    return x.ne(x)


def is_inf(x: Scalar) -> Scalar:
    return abs(widened(x)).eq(inf)


def is_finite(x: Scalar) -> Scalar:
    return abs(widened(x)) < inf


def bits_of(x: Scalar) -> Scalar:
    """The bits of a float, as a signed integer."""
    return x.bitcast(IntegerType(x.type.width))


def sign_bit(x: Scalar) -> Scalar:
    """Whether the sign bit is set, as it is for -0 too."""
    return bits_of(x) < 0


def widened(x: Scalar) -> Scalar:
    """A float narrower than f32 as an f32; anything else as it is."""
    return x.to(F32) if isinstance(x.type, FloatType) and x.type.width < 32 else x


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """Evaluates a polynomial by Horner's rule. The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def saturate(x: Scalar, type: IntegerType) -> Scalar:
    """Converts a float to an integer: truncated, clamped to the type's range, and 0 for NaN."""
    x = widened(x)
    # Both bounds are powers of two or zero, so they are exact where `type.max` may not be.
    too_low, too_high = x <= type.min, x >= type.max + 1
    inside = where(too_low | too_high | is_nan(x), 0, x).to(type)
    return where(too_high, type.max, where(too_low, type.min, inside))
