"""Real floating-point numbers."""

import operator
from math import inf

from conversion.emit import Scalar, where
from conversion.emit import functions as f
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import FLOAT
from hlo_frontend.lowering.scalar.table import scalar_rule
from typeconv import F32
from typeconv.floats import Specials

scalar_rule(hlo.Divide, FLOAT)(operator.truediv)
scalar_rule(hlo.Abs, FLOAT)(abs)
scalar_rule(hlo.IsFinite, FLOAT)(f.is_finite)

for _kind, _function in {
    hlo.Remainder: Scalar.rem,
    hlo.Power: f.power,
    hlo.Atan2: f.atan2,
    hlo.Fma: f.fma,
    hlo.Ceil: f.ceil,
    hlo.Floor: f.floor,
    hlo.RoundAway: f.round_away,
    hlo.RoundEven: f.round_even,
    hlo.Sqrt: f.sqrt,
    hlo.Rsqrt: f.rsqrt,
    hlo.Cbrt: f.cbrt,
    hlo.Exp: f.exp,
    hlo.Exp2: f.exp2,
    hlo.Expm1: f.expm1,
    hlo.Log: f.log,
    hlo.Log2: f.log2,
    hlo.Log1p: f.log1p,
    hlo.Sine: f.sin,
    hlo.Cosine: f.cos,
    hlo.Tan: f.tan,
    hlo.Tanh: f.tanh,
    chlo.Tan: f.tan,
    chlo.Erf: f.erf,
    chlo.Erfc: f.erfc,
    chlo.IsInf: f.is_inf,
    chlo.IsPosInf: lambda x: x.eq(inf),
    chlo.IsNegInf: lambda x: x.eq(-inf),
}.items():
    scalar_rule(_kind, FLOAT, widen=True)(_function)  # type: ignore[type-var]


@scalar_rule(hlo.Sign, FLOAT, widen=True)
def sign(x: Scalar) -> Scalar:
    """Zeros and NaN are their own sign."""
    return where(x > 0, 1, where(x < 0, -1, x))


@scalar_rule(hlo.Logistic, FLOAT, widen=True)
def logistic(x: Scalar) -> Scalar:
    """The exponential is never above 1, so it cannot overflow."""
    small = f.exp(-abs(x))
    return where(x < 0, small, 1) / (1 + small)


@scalar_rule(chlo.NextAfter, FLOAT)
def next_after(x: Scalar, goal: Scalar) -> Scalar:
    """Adds or subtracts 1 in the bits, which are ordered as the magnitudes of floats are."""
    format, bits = x.float_type.format, f.bits_of(x)
    wide, wide_goal = f.widened(x), f.widened(goal)
    grows = (wide < wide_goal) ^ (wide < 0)
    smallest = f.bits_of(goal) & format.sign_bit | 1
    following = where(wide.eq(0), smallest, bits + where(grows, bits.like(1), -1))
    if format.specials is Specials.NAN_IS_NEGATIVE_ZERO:
        following = where(following.eq(format.sign_bit), 0, following)
    stays = wide.eq(wide_goal) | f.is_nan(wide_goal)
    return where(f.is_nan(wide), x, where(stays, goal, following.bitcast(x.type)))


@scalar_rule(hlo.ReducePrecision, FLOAT, with_op=True)
def reduce_precision(op: hlo.ReducePrecision, source: Scalar) -> Scalar:
    """Rounds the mantissa to even. What then leaves the range of exponents is infinite, or 0."""
    own = source.float_type.format
    x = source if own.specials is Specials.IEEE and own.width >= 16 else source.to(F32)
    format, bits = x.float_type.format, f.bits_of(x)
    if op.mantissa_bits < own.mantissa_bits:
        dropped = format.mantissa_bits - op.mantissa_bits
        bits = bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) & -(1 << dropped)
    if op.exponent_bits < own.exponent_bits:
        reach, sign = (1 << op.exponent_bits - 1) - 1, bits & format.sign_bit
        exponent = ((bits ^ sign) >> format.mantissa_bits) - format.bias
        bits = where(exponent > reach, sign | format.overflow_bits, bits)
        bits = where(exponent <= -reach, sign, bits)
    for_nan = source if op.mantissa_bits else x.like(inf).to(source.type)  # it needs a mantissa
    return where(f.is_nan(f.widened(x)), for_nan, bits.bitcast(x.type).to(source.type))
