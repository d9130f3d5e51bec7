"""Inverse trigonometric and hyperbolic functions of real numbers.

They are built from `atan2`, `log1p` and `expm1`, which every downstream compiler has.
"""

from math import log

from conversion.emit import Scalar, where
from conversion.emit import functions as f
from conversion.emit.scalar import Operand
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect.base import FLOAT
from hlo_frontend.lowering.scalar.table import scalar_rule

HUGE = 2.0**28
"""Above this, `x * x + 1` rounds to `x * x`, even in f64."""

ONE_SIDED = 20.0
"""Above this, `exp(-x)` is negligible beside `exp(x)`."""


def _other_leg(x: Scalar) -> Scalar:
    return f.sqrt((1 - x) * (1 + x))


scalar_rule(chlo.Asin, FLOAT, widen=True)(lambda x: f.atan2(x, _other_leg(x)))
scalar_rule(chlo.Acos, FLOAT, widen=True)(lambda x: f.atan2(_other_leg(x), x))
scalar_rule(chlo.Atan, FLOAT, widen=True)(lambda x: f.atan2(x, 1))


@scalar_rule(chlo.Asinh, FLOAT, widen=True)
def asinh(x: Scalar) -> Scalar:
    a = abs(x)
    moderate = f.log1p(a + a * a / (1 + f.sqrt(1 + a * a)))
    return f.copysign(where(a > HUGE, f.log(a) + log(2), moderate), x)


@scalar_rule(chlo.Acosh, FLOAT, widen=True)
def acosh(x: Scalar) -> Scalar:
    excess = x - 1
    return where(x > HUGE, f.log(x) + log(2), f.log1p(excess + f.sqrt(excess) * f.sqrt(x + 1)))


@scalar_rule(chlo.Atanh, FLOAT, widen=True)
def atanh(x: Scalar) -> Scalar:
    return (f.log1p(x) - f.log1p(-x)) * 0.5


def half_exp_times(x: Scalar, factor: Operand) -> Scalar:
    """`exp(x) / 2 * factor`, which can be finite where `exp(x)` is not."""
    root = f.exp(x * 0.5)
    return root * 0.5 * factor * root


@scalar_rule(chlo.Sinh, FLOAT, widen=True)
def sinh(x: Scalar, factor: Operand = 1) -> Scalar:
    a = abs(x)
    grown = f.expm1(a)
    moderate = (grown + grown / (grown + 1)) * 0.5 * factor
    return where(a > ONE_SIDED, half_exp_times(a, factor), moderate) * f.copysign(1, x)


@scalar_rule(chlo.Cosh, FLOAT, widen=True)
def cosh(x: Scalar, factor: Operand = 1) -> Scalar:
    a = abs(x)
    grown = f.exp(a)
    return where(a > ONE_SIDED, half_exp_times(a, factor), (grown + 1 / grown) * 0.5 * factor)
