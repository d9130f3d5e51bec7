"""Real floating-point numbers."""

import operator

from conversion.emit import Scalar, where
from conversion.emit import functions as f
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import FLOAT
from hlo_frontend.lowering.scalar.table import scalar_rule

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
    chlo.Erf: f.erf,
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
