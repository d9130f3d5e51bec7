"""Index arithmetic by affine maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.interfaces.constants import integer_constant
from conversion.interfaces.verification import check_types
from conversion.ir import Operation, ScalarAttr, Value, attribute, operands
from conversion.ir.attribute_kinds import AFFINE_MAP
from typeconv import INDEX, IndexType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class MapOp(Operation):
    """Evaluates a map on its dimensions, then symbols, and chooses one of the results."""

    map = attribute(AFFINE_MAP)
    arguments = operands(IndexType)
    choose: ClassVar[Any] = min
    pure = True
    syntax = "$map$arguments$attrs"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [INDEX]

    def evaluate(self, arguments: Sequence[Any]) -> list[Any]:
        return self.map.evaluate(arguments[: self.map.dim_count], arguments[self.map.dim_count :])

    def verify(self) -> None:
        check_types(self, "results", self.results, [INDEX])
        if len(self.arguments) != self.map.dim_count + self.map.symbol_count:
            raise self.error(f"has {len(self.arguments)} operands for {self.map}")
        if not self.map.results:
            raise self.error("needs a map with a result")

    def fold(self) -> Value | ScalarAttr | None:
        if len(self.map.results) == 1 and (only := self.map.dims[0]) is not None:
            return self.arguments[only]
        numbers = [integer_constant(argument) for argument in self.arguments]
        if None in numbers:
            return None
        with suppress(ZeroDivisionError):
            return ScalarAttr.of(type(self).choose(self.evaluate(numbers)), INDEX)
        return None

    @classmethod
    def parse_arguments(cls, parser: Parser, draft: Draft) -> None:
        dims = parser.bracketed("(", parser.value, ")")
        symbols = parser.bracketed("[", parser.value, "]") if parser.at("[") else []
        draft.fields["arguments"] = dims + symbols

    def print_arguments(self, printer: Printer) -> str:
        symbols = printer.values(self.arguments[self.map.dim_count :])
        dims = printer.values(self.arguments[: self.map.dim_count])
        return f"({dims}){symbols and f'[{symbols}]'}"


class Apply(MapOp, name="affine.apply"):
    def verify(self) -> None:
        super().verify()
        if len(self.map.results) != 1:
            raise self.error("needs a map with one result")


class Min(MapOp, name="affine.min"): ...


class Max(MapOp, name="affine.max"):
    choose = max
