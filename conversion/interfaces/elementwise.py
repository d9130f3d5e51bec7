"""Base classes for ops on scalars, which apply to each element of a tensor or a vector."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from conversion.interfaces.traits import Derived
from conversion.interfaces.verification import check_element, check_types
from conversion.ir import Operation, Value, attribute, operand
from conversion.ir.attribute_kinds import Flags
from typeconv import FloatType, IntegerType, Type
from typeconv.types import spell_types

FASTMATH = Flags("#arith.fastmath", "none reassoc nnan ninf nsz arcp contract afn fast")
OVERFLOW = Flags("#arith.overflow", "none nsw nuw")


class Elementwise(Operation):
    """Defined on scalars. On tensors or vectors it applies to each element."""

    verified_by_form = True
    pure = True
    accepts: ClassVar[type[Type]] = Type  # the element type of the last operand

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[-1].type]

    def verify(self) -> None:
        check_element(self, self.operands[-1].type, self.accepts)
        if len(set(self.operand_types)) > 1:
            raise self.error(f"needs operands of one type, not {spell_types(self.operand_types)}")
        check_types(self, "results", self.results, self.implied_types(self.operands, {}))


class Unary(Elementwise):
    source = operand()
    syntax = "$source$attrs : $type(source)"


class Binary(Elementwise):
    lhs = operand()
    rhs = operand()
    syntax = "$lhs, $rhs$attrs : $type(rhs)"


class FloatUnary(Unary):
    fastmath = attribute(FASTMATH, default="none")
    accepts: ClassVar[type[Type]] = FloatType
    syntax = "$source{ fastmath$fastmath}$attrs : $type(source)"


class FloatBinary(Binary):
    fastmath = attribute(FASTMATH, default="none")
    accepts: ClassVar[type[Type]] = FloatType
    syntax = "$lhs, $rhs{ fastmath$fastmath}$attrs : $type(rhs)"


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
