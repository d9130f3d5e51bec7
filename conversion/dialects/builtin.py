"""The module, and the cast that stands in while types are being converted."""

from conversion.ir import Operation, operands
from conversion.ir.module import Module, SymbolUser

__all__ = ["Module", "SymbolUser", "UnrealizedCast"]


class UnrealizedCast(Operation, name="builtin.unrealized_conversion_cast"):
    """Says that some values stand for others of different types, without saying how."""

    inputs = operands()
    verified_by_form = True
    result_count = None
    pure = True
    syntax = "{$inputs : $type(inputs) }to $type(results)$attrs"
