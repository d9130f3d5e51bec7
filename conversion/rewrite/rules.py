"""Rules, and sets of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from conversion.ir import ConversionError, Operation, Value

Outcome = Value | Sequence[Value] | None
"""What replaces the op's results, or None if the rule changed the op in place."""

Function = TypeVar("Function", bound=Callable[..., Outcome])


class Refusal(Exception):
    """Raised by a rule that does not apply, before it has changed any existing op."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


class Rule(NamedTuple):
    root: type[Operation]
    apply: Callable[..., Outcome]
    benefit: int
    repeatable: bool = False

    @property
    def name(self) -> str:
        return getattr(self.apply, "__name__", repr(self.apply))

    def results_from(self, outcome: object, op: Operation, count: int) -> Sequence[Value]:
        """Checks that what the rule gave for an op is `count` values, and gives them as a list."""
        values: list[Any] = list(outcome) if isinstance(outcome, Iterable) else [outcome]
        for value in values:
            if not isinstance(value, Value):
                raise self.error(op, f"gave a {type(value).__name__} as a result, not a Value")
        if len(values) != count:
            raise self.error(op, f"must give {count} values for its results, not {len(values)}")
        return values

    def error(self, op: Operation, message: str) -> ConversionError:
        return ConversionError(f"the rule '{self.name}' for '{op.name}' {message}", op.location)


class _Index(dict[type[Operation], list[Rule]]):
    """For each class of op, the rules to try, in order. The rules of an index never change."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        self._latest_sum: tuple[_Index, _Index] | None = None

    def __missing__(self, kind: type[Operation]) -> list[Rule]:
        matching = (rule for rule in reversed(self.rules) if issubclass(kind, rule.root))
        return self.setdefault(kind, sorted(matching, key=lambda rule: -rule.benefit))

    def plus(self, other: _Index) -> _Index:
        """Remembers its result, since a pass adds up the same sets for each module."""
        latest = self._latest_sum
        if latest is None or latest[0] is not other:
            latest = self._latest_sum = other, _Index(self.rules + other.rules)
        return latest[1]


class RuleSet:
    """Rules by the class of op that they rewrite. Sets add up with `+`.

    Rules of higher benefit are tried first; among equals, the one that was added last.
    """

    def __init__(self, rules: Iterable[Rule] = ()) -> None:
        self._index = _Index(rules)

    def rule(
        self, *roots: type[Operation], benefit: int = 1, repeatable: bool = False
    ) -> Callable[[Function], Function]:
        """Adds a function as the rule for some op classes, and for their subclasses.

        A `repeatable` rule keeps no state, and looks at no other op except through the builder.
        A conversion may then copy what it built for an op of the same form.
        """

        def add(function: Function) -> Function:
            added = (Rule(root, function, benefit, repeatable) for root in roots)
            self._index = _Index([*self, *added])
            return function

        return add

    def remove(self, function: Callable[..., Outcome]) -> None:
        """Takes out the rule that was last added with this function."""
        last = max(i for i, rule in enumerate(self) if rule.apply is function)
        self._index = _Index(rule for i, rule in enumerate(self) if i != last)

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._index.rules)

    def __add__(self, other: RuleSet) -> RuleSet:
        total = RuleSet()
        total._index = self._index.plus(other._index)
        return total

    def __getitem__(self, kind: type[Operation]) -> list[Rule]:
        return self._index[kind]


def ops_between(previous: Operation | None, op: Operation) -> list[Operation]:
    """The ops that were inserted before `op` since `previous` was its neighbour."""
    found, current = [], op.previous
    while current is not previous and current is not None:
        found.append(current)
        current = current.previous
    return found[::-1]


def discard_attempt(previous: Operation | None, op: Operation) -> None:
    """Erases what a rule built before it refused."""
    for built in reversed(ops_between(previous, op)):
        built.erase()
