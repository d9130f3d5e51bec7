"""Mathematical functions. Those on floats mean what C's functions of the same names do."""

from collections.abc import Mapping, Sequence
from math import sqrt
from typing import Any

from conversion.dialects.arith import IntBinary, float_constant
from conversion.interfaces.elementwise import (
    FASTMATH,
    Binary,
    Elementwise,
    FloatBinary,
    FloatUnary,
    Paired,
    Unary,
)
from conversion.interfaces.traits import Derived
from conversion.interfaces.verification import check_element, check_types
from conversion.ir import ScalarAttr, Value, attribute, operand
from typeconv import I1, FloatType, IntegerType, Type


class Fma(Elementwise, name="math.fma"):
    """`lhs * rhs + addend`, rounded once."""

    lhs = operand()
    rhs = operand()
    addend = operand()
    fastmath = attribute(FASTMATH, default="none")
    accepts = FloatType
    syntax = "$lhs, $rhs, $addend{ fastmath$fastmath}$attrs : $type(addend)"


class IntUnary(Unary):
    accepts = IntegerType


class AbsI(IntUnary, name="math.absi"): ...


class CountLeadingZeros(IntUnary, name="math.ctlz"): ...


class CountTrailingZeros(IntUnary, name="math.cttz"): ...


class CountOnes(IntUnary, name="math.ctpop"): ...


class PowF(FloatBinary, name="math.powf"): ...


class Atan2(FloatBinary, name="math.atan2"): ...


class CopySign(FloatBinary, name="math.copysign"): ...


class AbsF(FloatUnary, name="math.absf"): ...


class Ceil(FloatUnary, name="math.ceil"): ...


class Floor(FloatUnary, name="math.floor"): ...


class Trunc(FloatUnary, name="math.trunc"): ...


class Round(FloatUnary, name="math.round"): ...


class RoundEven(FloatUnary, name="math.roundeven"): ...


class Sqrt(FloatUnary, name="math.sqrt"):
    def fold(self) -> ScalarAttr | None:
        number = float_constant(self.operands[0])
        return ScalarAttr.of(sqrt(number), self.result.type) if number and number > 0 else None


class Rsqrt(FloatUnary, name="math.rsqrt"): ...


class Cbrt(FloatUnary, name="math.cbrt"): ...


class Exp(FloatUnary, name="math.exp"): ...


class Exp2(FloatUnary, name="math.exp2"): ...


class ExpM1(FloatUnary, name="math.expm1"): ...


class Log(FloatUnary, name="math.log"): ...


class Log2(FloatUnary, name="math.log2"): ...


class Log10(FloatUnary, name="math.log10"): ...


class Log1p(FloatUnary, name="math.log1p"): ...


class Sin(FloatUnary, name="math.sin"): ...


class Cos(FloatUnary, name="math.cos"): ...


class Tan(FloatUnary, name="math.tan"): ...


class Asin(FloatUnary, name="math.asin"): ...


class Acos(FloatUnary, name="math.acos"): ...


class Atan(FloatUnary, name="math.atan"): ...


class Sinh(FloatUnary, name="math.sinh"): ...


class Cosh(FloatUnary, name="math.cosh"): ...


class Tanh(FloatUnary, name="math.tanh"): ...


class Asinh(FloatUnary, name="math.asinh"): ...


class Acosh(FloatUnary, name="math.acosh"): ...


class Atanh(FloatUnary, name="math.atanh"): ...


class Erf(FloatUnary, name="math.erf"): ...


class Erfc(FloatUnary, name="math.erfc"): ...


# Derived ops, which no lowering emits


class IPowI(IntBinary, Derived, name="math.ipowi"):
    """An integer power, which wraps. A negative power is 0, unless the base is 1 or -1."""


class FPowI(Binary, Derived, name="math.fpowi"):
    fastmath = attribute(FASTMATH, default="none")
    syntax = "$lhs, $rhs{ fastmath$fastmath}$attrs : $type(lhs), $type(rhs)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type]

    def verify(self) -> None:
        base, exponent = self.operand_types
        check_element(self, base, FloatType)
        check_element(self, exponent, IntegerType)
        check_types(self, "an exponent", [self.rhs], [base.with_element(exponent.element)])
        check_types(self, "results", self.results, [base])


class ClampF(Elementwise, Derived, name="math.clampf"):
    source = operand()
    low = operand()
    high = operand()
    fastmath = attribute(FASTMATH, default="none")
    accepts = FloatType
    syntax = "$source to [$low, $high]{ fastmath$fastmath}$attrs : $type(source)"


class Classification(FloatUnary, Derived):
    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type.with_element(I1)]


class IsNaN(Classification, name="math.isnan"): ...


class IsInf(Classification, name="math.isinf"): ...


class IsFinite(Classification, name="math.isfinite"): ...


class IsNormal(Classification, name="math.isnormal"): ...


class SinCos(Paired, name="math.sincos"):
    source = operand()
    fastmath = attribute(FASTMATH, default="none")
    accepts = FloatType
    syntax = "$source{ fastmath$fastmath}$attrs : $type(source)"
