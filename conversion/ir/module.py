"""The module, which the parser and the printer need to know, and the ops that use its symbols."""

from __future__ import annotations

from conversion.ir.attribute_kinds import SYMBOL_NAME
from conversion.ir.core import Operation
from conversion.ir.declarations import attribute, region


class Module(Operation, name="builtin.module"):
    """The top of the IR: a list of symbols, such as functions."""

    symbol = attribute(SYMBOL_NAME, "sym_name", default=None)
    body = region()
    result_count = 0
    isolated = True
    syntax = "{ $symbol}$attributes $body"

    def symbols(self) -> dict[str, Operation]:
        return {op.attributes["sym_name"]: op for op in self.body if "sym_name" in op.attributes}

    def verify(self) -> None:
        if self.body.args:
            raise self.error("takes no region arguments")
        symbols = self.symbols()
        for op in self.body:
            if "sym_name" in op.attributes and symbols[op.attributes["sym_name"]] is not op:
                raise op.error(f"is one of several symbols named @{op.attributes['sym_name']}")
        for op in self.body.skim():
            if isinstance(op, SymbolUser) and op.names_symbols and module_of(op) is self:
                op.verify_symbols(symbols)


def module_of(op: Operation) -> Module:
    """The nearest module around an op."""
    return next(ancestor for ancestor in op.ancestors() if isinstance(ancestor, Module))


class SymbolUser(Operation):
    """An op that refers to symbols of its module."""

    @property
    def names_symbols(self) -> bool:
        return True

    def verify_symbols(self, symbols: dict[str, Operation]) -> None:
        """Raises `self.error(...)` if a symbol is missing or does not fit."""
