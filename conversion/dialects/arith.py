"""Integer and floating-point arithmetic. Integers are signless: the op chooses the sign."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from math import copysign, inf, isnan, nan
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.interfaces.constants import ConstantLike, integer_constant, scalar_constant
from conversion.interfaces.elementwise import (
    FASTMATH,
    OVERFLOW,
    Binary,
    Elementwise,
    FloatBinary,
    FloatUnary,
    Paired,
)
from conversion.interfaces.traits import Derived
from conversion.interfaces.verification import check_element, check_types
from conversion.ir import ScalarAttr, Value, attribute, operand
from conversion.ir.attribute_kinds import PRESENCE, NumberedKeyword
from typeconv import I1, I32, INDEX, FloatType, IntegerType, Type
from typeconv.rules import without_sign

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Constant(ConstantLike, name="arith.constant"):
    verified_by_form = True
    pure = True
    syntax = "$attrs $value"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [attributes["value"].type]

    def verify(self) -> None:
        check_types(self, "results", self.results, [self.value.type])


# Integers


class IntBinary(Binary):
    accepts = IntegerType
    compute: ClassVar[Any] = None  # the op on two Python integers
    signed: ClassVar[bool] = True
    commutative: ClassVar[bool] = False
    neutral: ClassVar[int | None] = None  # the right operand that changes nothing
    absorbing: ClassVar[int | None] = None  # the operand that is the result, as 0 is in a product

    def fold(self) -> Value | ScalarAttr | None:
        lhs = integer_constant(self.operands[0], signed=self.signed)
        rhs = integer_constant(self.operands[1], signed=self.signed)
        if lhs is None and rhs is None:
            return None
        compute = type(self).compute
        if lhs is not None and rhs is not None and compute is not None:
            return ScalarAttr.of(compute(lhs, rhs), self.result.type)
        sides = [(self.lhs, self.rhs, rhs), (self.rhs, self.lhs, lhs)][: 1 + self.commutative]
        for other, constant, number in sides:
            if number is not None and number in (self.neutral, self.absorbing):
                return other if number == self.neutral else constant
        return None


class WrappingBinary(IntBinary):
    overflow = attribute(OVERFLOW, "overflowFlags", default="none")
    syntax = "$lhs, $rhs{ overflow$overflow}$attrs : $type(rhs)"


class AddI(WrappingBinary, name="arith.addi"):
    compute, commutative, neutral = operator.add, True, 0


class SubI(WrappingBinary, name="arith.subi"):
    compute, neutral = operator.sub, 0

    def fold(self) -> Value | ScalarAttr | None:
        if self.lhs is self.rhs and isinstance(self.lhs.type, IntegerType):
            return ScalarAttr(0, self.lhs.type)
        return super().fold()


class MulI(WrappingBinary, name="arith.muli"):
    compute, commutative, neutral, absorbing = operator.mul, True, 1, 0


class AndI(IntBinary, name="arith.andi"):
    compute, commutative, neutral, absorbing = operator.and_, True, -1, 0


class OrI(IntBinary, name="arith.ori"):
    compute, commutative, neutral, absorbing = operator.or_, True, 0, -1


class XOrI(IntBinary, name="arith.xori"):
    compute, commutative, neutral = operator.xor, True, 0


class Extremum(IntBinary):
    commutative = True

    def fold(self) -> Value | ScalarAttr | None:
        return self.lhs if self.lhs is self.rhs else super().fold()


class MaxSI(Extremum, name="arith.maxsi"):
    compute = max


class MinSI(Extremum, name="arith.minsi"):
    compute = min


class MaxUI(Extremum, name="arith.maxui"):
    compute, signed, neutral = max, False, 0


class MinUI(Extremum, name="arith.minui"):
    compute, signed, absorbing = min, False, 0


class Division(IntBinary):
    """Undefined for a zero divisor and, if signed, for the least value over -1."""

    is_exact = attribute(PRESENCE, "isExact", default=False)
    syntax = "$lhs, $rhs{ exact$is_exact}$attrs : $type(rhs)"

    def fold(self) -> Value | ScalarAttr | None:
        divisor = integer_constant(self.rhs, signed=self.signed)
        return super().fold() if divisor is not None and divisor > 0 else None


class DivSI(Division, name="arith.divsi"):
    compute, neutral = (lambda a, b: -(-a // b) if a < 0 else a // b), 1


class DivUI(Division, name="arith.divui"):
    compute, signed, neutral = operator.floordiv, False, 1


class FloorDivSI(Division, name="arith.floordivsi"):
    compute, neutral = operator.floordiv, 1


class RemSI(Division, name="arith.remsi"):
    compute = staticmethod(lambda a, b: -(-a % b) if a < 0 else a % b)


class RemUI(Division, name="arith.remui"):
    compute, signed = operator.mod, False


class Shift(IntBinary):
    """Undefined for a count of the width or more."""

    neutral = 0

    def fold(self) -> Value | ScalarAttr | None:
        count = integer_constant(self.rhs)
        return super().fold() if count is not None and 0 <= count < self.lhs.type.width else None


class ShLI(Shift, WrappingBinary, name="arith.shli"):
    compute = operator.lshift


class RightShift(Shift):
    is_exact = attribute(PRESENCE, "isExact", default=False)
    syntax = Division.syntax


class ShRSI(RightShift, name="arith.shrsi"):
    compute = operator.rshift


class ShRUI(RightShift, name="arith.shrui"):
    compute, signed = operator.rshift, False


# Floats


def float_constant(value: Value) -> float | None:
    """The value of a float constant, or None.

    Floats under 16 bits also give None, as they round and overflow in ways of their own.
    """
    constant = scalar_constant(value)
    return constant.value.real if constant and constant.type.width >= 16 else None


class NegF(FloatUnary, name="arith.negf"):
    def fold(self) -> ScalarAttr | None:
        number = float_constant(self.operands[0])
        return None if number is None or isnan(number) else ScalarAttr.of(-number, self.result.type)


class Rounded(FloatBinary):
    """A correctly rounded op.

    It folds in f64, since rounding that result again gives the nearest value of any narrower type.
    """

    compute: ClassVar[Any]
    commutative: ClassVar[bool] = False
    neutral: ClassVar[float]  # the right operand that changes no bit

    def fold(self) -> Value | ScalarAttr | None:
        lhs, rhs = map(float_constant, self.operands)
        if lhs is not None and rhs is not None:
            number = nan if isnan(lhs) or isnan(rhs) else type(self).compute(lhs, rhs)
            return None if isnan(number) else ScalarAttr.of(number, self.result.type)
        for other, constant in [(self.lhs, rhs), (self.rhs, lhs)][: 1 + self.commutative]:
            if constant == self.neutral and _ordered(constant) == _ordered(self.neutral):
                return other
        return None


def _ordered(number: float) -> tuple[float, float]:
    return number, copysign(1, number)


class AddF(Rounded, name="arith.addf"):
    compute, commutative, neutral = operator.add, True, -0.0


class SubF(Rounded, name="arith.subf"):
    compute, neutral = operator.sub, 0.0


class MulF(Rounded, name="arith.mulf"):
    compute, commutative, neutral = operator.mul, True, 1.0


class DivF(Rounded, name="arith.divf"):
    compute, neutral = (lambda a, b: a / b if b else nan), 1.0


class RemF(FloatBinary, name="arith.remf"): ...


class MaximumF(Rounded, name="arith.maximumf"):
    """The maximum. It is NaN if either operand is, and -0 is less than 0."""

    compute, commutative, neutral = (lambda a, b: max(a, b, key=_ordered)), True, -inf


class MinimumF(Rounded, name="arith.minimumf"):
    compute, commutative, neutral = (lambda a, b: min(a, b, key=_ordered)), True, inf


class MaxNumF(FloatBinary, name="arith.maxnumf"):
    """The maximum. If one operand is NaN, it gives the other."""


class MinNumF(FloatBinary, name="arith.minnumf"): ...


# Comparison and selection

RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


class Comparison(Binary):
    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type.with_element(I1)]


class CmpI(Comparison, name="arith.cmpi"):
    predicate = attribute(NumberedKeyword("eq ne slt sle sgt sge ult ule ugt uge"))
    accepts = IntegerType
    syntax = "$predicate, $lhs, $rhs$attrs : $type(rhs)"

    def fold(self) -> ScalarAttr | None:
        lhs, rhs = (integer_constant(x, signed=self.predicate[0] == "s") for x in self.operands)
        if self.lhs is self.rhs and self.result.type is I1:
            lhs = rhs = 0
        if lhs is None or rhs is None:
            return None
        return ScalarAttr(int(RELATIONS[self.predicate[-2:]](lhs, rhs)), I1)


class CmpF(Comparison, name="arith.cmpf"):
    predicate = attribute(
        NumberedKeyword("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true")
    )
    fastmath = attribute(FASTMATH, default="none")
    accepts = FloatType
    syntax = "$predicate, $lhs, $rhs{ fastmath$fastmath}$attrs : $type(rhs)"

    def fold(self) -> ScalarAttr | None:
        (lhs, rhs), relation = map(float_constant, self.operands), RELATIONS.get(self.predicate[1:])
        if lhs is None or rhs is None or relation is None:
            return None
        is_unordered = isnan(lhs) or isnan(rhs)
        return ScalarAttr(int(self.predicate[0] == "u" if is_unordered else relation(lhs, rhs)), I1)


class Select(Elementwise, name="arith.select"):
    condition = operand()
    on_true = operand()
    on_false = operand()
    syntax = "$condition, $on_true, $on_false$attrs : $types"

    def verify(self) -> None:
        type = self.result.type
        condition = I1 if self.condition.type is I1 else type.with_element(I1)
        check_types(self, "operands", self.operands, [condition, type, type])

    def fold(self) -> Value | None:
        known = integer_constant(self.condition)
        if known is None:
            return self.on_true if self.on_true is self.on_false else None
        return self.on_true if known else self.on_false

    @classmethod
    def parse_types(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.types()[-1:]

    def print_types(self, printer: Printer) -> str:
        condition = "" if self.condition.type is I1 else f"{self.condition.type}, "
        return f"{condition}{self.result.type}"


# Casts


class Cast(Elementwise):
    source = operand()
    syntax = "$source$attrs : $type(source) to $type(results)"
    gives: ClassVar[type[Type]] = IntegerType
    accepts: ClassVar[type[Type]] = IntegerType
    widens: ClassVar[bool | None] = None
    signed: ClassVar[bool] = True  # how an integer operand or result is read

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        check_element(self, source, self.accepts)
        check_element(self, result, self.gives)
        if source.with_element(result.element) is not result or not self.fits(source, result):
            raise self.error(f"cannot cast {source} to {result}")

    def fits(self, source: Type, result: Type) -> bool:
        if INDEX in (source.element, result.element):
            return False
        return self.widens is None or (
            source.width != result.width and self.widens == (source.width < result.width)
        )

    def fold(self) -> Value | ScalarAttr | None:
        number = integer_constant(self.source, signed=self.signed)
        if number is None or (abs(number) > 2**53 and self.gives is FloatType):
            return None  # such an integer would be rounded twice on its way through a Python float
        return ScalarAttr.of(number, self.result.type)


class ExtSI(Cast, name="arith.extsi"):
    widens = True


class ExtUI(Cast, name="arith.extui"):
    widens, signed = True, False


class TruncI(Cast, name="arith.trunci"):
    overflow = attribute(OVERFLOW, "overflowFlags", default="none")
    widens = False
    syntax = "$source{ overflow$overflow}$attrs : $type(source) to $type(results)"


class IndexCast(Cast, name="arith.index_cast"):
    def fits(self, source: Type, result: Type) -> bool:
        return (source.element is INDEX) != (result.element is INDEX)


class IndexCastUI(IndexCast, name="arith.index_castui"):
    signed = False


class SIToFP(Cast, name="arith.sitofp"):
    gives = FloatType


class UIToFP(Cast, name="arith.uitofp"):
    gives, signed = FloatType, False


class FPToSI(Cast, name="arith.fptosi"):
    """Truncates. Undefined for NaN and for values out of range."""

    accepts = FloatType


class FPToUI(Cast, name="arith.fptoui"):
    accepts, signed = FloatType, False


class FloatCast(Cast):
    fastmath = attribute(FASTMATH, default="none")
    accepts = gives = FloatType
    syntax = "$source{ fastmath$fastmath}$attrs : $type(source) to $type(results)"

    def fold(self) -> Value | ScalarAttr | None:
        constant = scalar_constant(self.source)
        return constant and ScalarAttr.of(constant.value, self.result.type)


class ExtF(FloatCast, name="arith.extf"):
    widens = True


class TruncF(FloatCast, name="arith.truncf"):
    """Rounds to a narrower float. Only MLIR's default rounding mode is supported."""

    rounding = attribute(NumberedKeyword("to_nearest_even", I32), "roundingmode", default=None)
    widens = False
    syntax = "$source$rounding{ fastmath$fastmath}$attrs : $type(source) to $type(results)"

    @classmethod
    def parse_rounding(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("to_nearest_even"):
            draft.attributes["roundingmode"] = "to_nearest_even"

    def print_rounding(self, printer: Printer) -> str:
        return f" {self.rounding}" if self.rounding else ""


class Bitcast(Cast, name="arith.bitcast"):
    accepts = gives = Type

    def fits(self, source: Type, result: Type) -> bool:
        return source.width == result.width and all(
            isinstance(element, IntegerType | FloatType) and without_sign(element) is element
            for element in (source.element, result.element)
        )

    def fold(self) -> Value | ScalarAttr | None:
        inner = self.source.producer
        if isinstance(inner, Bitcast) and inner.source.type is self.result.type:
            return inner.source
        constant = scalar_constant(self.source)
        return constant and ScalarAttr(constant.bits, self.result.type)


def cast_between(source: Type, target: Type) -> type[Cast]:
    """The op that converts between integer or float types of different kinds or widths."""
    widens = source.width < target.width
    if isinstance(source, IntegerType):
        if isinstance(target, FloatType):
            return UIToFP if source.is_unsigned else SIToFP
        if INDEX in (source, target):
            return IndexCastUI if source.is_unsigned else IndexCast
        return TruncI if not widens else ExtUI if source.is_unsigned else ExtSI
    if isinstance(target, IntegerType):
        return FPToUI if target.is_unsigned else FPToSI
    return ExtF if widens else TruncF


# Derived ops, which no lowering emits


class CeilDivSI(Division, Derived, name="arith.ceildivsi"):
    compute, neutral = (lambda a, b: -(-a // b)), 1


class CeilDivUI(Division, Derived, name="arith.ceildivui"):
    compute, signed, neutral = (lambda a, b: -(-a // b)), False, 1


class ExtendedProduct(Paired):
    """Gives the low half of the full product, then the high half."""

    lhs = operand()
    rhs = operand()
    syntax = "$lhs, $rhs$attrs : $type(rhs)"


class MulSIExtended(ExtendedProduct, name="arith.mulsi_extended"): ...


class MulUIExtended(ExtendedProduct, name="arith.mului_extended"): ...


class AddUIExtended(Paired, name="arith.addui_extended"):
    """Gives the sum, then the carry."""

    lhs = operand()
    rhs = operand()
    syntax = "$lhs, $rhs$attrs : $type(results)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type, operands[0].type.with_element(I1)]
