"""Roles that an op of any dialect can have: terminator, derived op, destination style."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from conversion.ir import Operation, Value, operands
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Terminator(Operation):
    """Ends a region, and hands values to the op around it, which checks them."""

    values = operands()
    verified_by_form = True
    result_count = 0
    is_terminator = True
    syntax = "$attrs{ $values : $type(values)}"


class Derived(Operation):
    """An op that decomposes into simpler ones, which the engines run in its place.

    Its rule is in `conversion.rewrite.decompositions`.
    """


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

    def replaceable_inputs(self) -> Sequence[Value]:
        """The inputs that may share the first output's memory, if they have its type."""
        return ()

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []

    def print_results(self, printer: Printer) -> str:
        return print_arrow(self)


def print_arrow(op: Operation) -> str:
    types = spell_types(op.result_types)
    return types and (f" -> ({types})" if len(op.results) > 1 else f" -> {types}")
