"""Base classes and checks that several dialects share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.ir import Operation, Region, Value, attribute, operand, operands
from conversion.ir.kinds import Flags
from typeconv import ComplexType, FloatType, IndexType, IntegerType, MemRefType, Signedness, Type
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.format import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

FASTMATH = Flags("#arith.fastmath", "none reassoc nnan ninf nsz arcp contract afn fast")
OVERFLOW = Flags("#arith.overflow", "none nsw nuw")


class Terminator(Operation):
    """Ends a region, and hands values to the op around it, which checks them."""

    values = operands()
    verified_by_form = True
    result_count = 0
    is_terminator = True
    syntax = "$attrs{ $values : $type(values)}"


class Derived(Operation):
    """Other ops can say what it does, and the engines run those in its place."""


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


class DestinationStyle(Operation):
    """Writes into its `outputs`: memrefs in place, tensors by returning their new values."""

    inputs = operands()
    outputs = operands()
    verified_by_form = True
    result_count = None
    pure = True

    @property
    def has_effects(self) -> bool:
        return not self.results or super().has_effects

    def reads_output(self, position: int) -> bool:
        """Whether the old contents of an output matter."""
        return False

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []

    def print_results(self, printer: Printer) -> str:
        return print_arrow(self)


def print_arrow(op: Operation) -> str:
    types = spell_types(op.result_types)
    return types and (f" -> ({types})" if len(op.results) > 1 else f" -> {types}")


def check_element(op: Operation, type: Type, kind: type[Type]) -> None:
    if isinstance(type, MemRefType):
        raise op.error(f"works on values, not on the buffer {type}")
    element = type.element
    signed = isinstance(element, IntegerType) and element.signedness is not Signedness.SIGNLESS
    if not isinstance(element, kind) or (signed and kind is IntegerType):
        names = {IntegerType: "signless integers", FloatType: "floats", IndexType: "indices"}
        wanted = "complex numbers" if kind is ComplexType else names[kind]
        raise op.error(f"works on {wanted}, not on {type}")


def check_types(op: Operation, what: str, values: Sequence[Value], types: Sequence[Type]) -> None:
    found = [value.type for value in values]
    if found != list(types):
        raise op.error(f"has {what} of types ({spell_types(found)}), not ({spell_types(types)})")


def check_region(
    op: Operation, region: Region, arguments: Sequence[Type], yielded: Sequence[Type]
) -> None:
    check_types(op, "region arguments", region.args, arguments)
    check_types(op, "yielded values", region.yielded, yielded)


def check_indices(op: Operation, container: Value, indices: Sequence[Value]) -> None:
    if len(indices) != container.type.rank:
        raise op.error(f"has {len(indices)} indices for {container.type}")
