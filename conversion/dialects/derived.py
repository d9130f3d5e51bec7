"""The ops of `arith` and `math` that can be written with the others. No lowering emits them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.dialects.arith import Division, IntBinary
from conversion.dialects.common import (
    FASTMATH,
    Binary,
    Derived,
    Elementwise,
    FloatUnary,
    check_element,
    check_types,
)
from conversion.ir import Value, attribute, operand
from typeconv import I1, FloatType, IntegerType, Type

if TYPE_CHECKING:
    pass


class CeilDivSI(Division, Derived, name="arith.ceildivsi"):
    compute, neutral = (lambda a, b: -(-a // b)), 1


class CeilDivUI(Division, Derived, name="arith.ceildivui"):
    compute, signed, neutral = (lambda a, b: -(-a // b)), False, 1


class IPowI(IntBinary, Derived, name="math.ipowi"):
    """It wraps. A negative power is 0, unless the base is 1 or -1."""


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


class Paired(Derived):
    """Elementwise, with two results."""

    pure = True
    result_count = 2
    accepts: ClassVar[type[Type]] = IntegerType

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type] * 2

    def verify(self) -> None:
        type = self.operands[0].type
        check_element(self, type, self.accepts)
        check_types(self, "operands", self.operands, [type] * len(self.operands))
        check_types(self, "results", self.results, self.implied_types(self.operands, {}))


class SinCos(Paired, name="math.sincos"):
    source = operand()
    fastmath = attribute(FASTMATH, default="none")
    accepts = FloatType
    syntax = "$source{ fastmath$fastmath}$attrs : $type(source)"


class ExtendedProduct(Paired):
    """The low half of the product, then the high half."""

    lhs = operand()
    rhs = operand()
    syntax = "$lhs, $rhs$attrs : $type(rhs)"


class MulSIExtended(ExtendedProduct, name="arith.mulsi_extended"): ...


class MulUIExtended(ExtendedProduct, name="arith.mului_extended"): ...


class AddUIExtended(Paired, name="arith.addui_extended"):
    """The sum, then the carry."""

    lhs = operand()
    rhs = operand()
    syntax = "$lhs, $rhs$attrs : $type(results)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type, operands[0].type.with_element(I1)]
