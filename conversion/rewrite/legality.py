"""Which ops a conversion lets stay."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from conversion.dialects.builtin import UnrealizedCast
from conversion.ir import Operation

Ops = str | type[Operation]
"""A dialect by its name, or an op class with its subclasses."""

Condition = Callable[[Operation], bool]


class Statement(NamedTuple):
    legality: bool | Condition | None  # None where the target says nothing
    is_recursive: bool = False


class Target:
    """Which ops may stay, as in MLIR's `ConversionTarget`. A later statement overrides an earlier.

    A variable that holds one is named `legality`: a "target" is a compiler that takes our output.
    """

    def __init__(self) -> None:
        self._statements: list[tuple[Ops, Statement]] = [(UnrealizedCast, Statement(True))]
        self._by_class: dict[type[Operation], Statement] = {}

    def legal(self, *ops: Ops, when: Condition | None = None, recursively: bool = False) -> Target:
        """Declares ops legal, always or only `when` a condition holds.

        With `recursively`, all that is inside such an op is legal if the op is.
        """
        return self._state(ops, Statement(when or True, recursively))

    def illegal(self, *ops: Ops) -> Target:
        return self._state(ops, Statement(False))

    def _state(self, ops: tuple[Ops, ...], statement: Statement) -> Target:
        self._statements += ((selected, statement) for selected in ops)
        self._by_class.clear()
        return self

    def is_legal(self, op: Operation) -> bool | None:
        """Whether an op may stay, or None if the target does not mention it."""
        legality = (self._by_class.get(type(op)) or self.statement(type(op))).legality
        return bool(legality(op)) if callable(legality) else legality

    def is_illegal(self, kind: type[Operation]) -> bool:
        """Whether no op of this class may stay."""
        return self.statement(kind).legality is False

    def statement(self, kind: type[Operation]) -> Statement:
        """The last statement that covers a class of op."""
        if kind not in self._by_class:
            dialect = kind.name.partition(".")[0]
            matching = (
                statement
                for ops, statement in reversed(self._statements)
                if (ops == dialect if isinstance(ops, str) else issubclass(kind, ops))
            )
            self._by_class[kind] = next(matching, Statement(None))
        return self._by_class[kind]
