"""The type converter: rules that turn one type into any number of others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from attrs import frozen

from typeconv.caching import Recent
from typeconv.types import FunctionType, Type

T = TypeVar("T")

TypeRule = Callable[[Type, "TypeConverter"], Type | Sequence[Type] | None]
"""Gives what a type becomes, or None to leave it to earlier rules. It may call the converter."""

Materialization = Callable[[Any, Sequence[Any], Sequence[Type]], Any]
"""`hook(builder, values, types)` builds values of `types` that stand for `values`, and gives them.
It gives None, having built nothing, to leave them to earlier hooks.
"""


@frozen
class SignatureConversion:
    """What each entry of a list of types becomes."""

    original: tuple[Type, ...]
    groups: tuple[tuple[Type, ...], ...]

    @property
    def converted(self) -> tuple[Type, ...]:
        return tuple(member for group in self.groups for member in group)

    def regroup(self, items: Sequence[T]) -> list[Sequence[T]]:
        """Groups items by their original type, given one item for each converted type."""
        groups, start = [], 0
        for group in self.groups:
            groups.append(items[start : start + len(group)])
            start += len(group)
        return groups


class TypeConverter:
    """Tries its rules from the last to the first. A type that no rule takes stays as it is.

    Its materializations say how a value crosses between converted and unconverted ops.
    """

    def __init__(self, *rules: TypeRule) -> None:
        self._rules = list(rules)
        self._converted: Recent[Type, tuple[Type, ...]] = Recent()
        self.source_materializations: list[Materialization] = []
        self.target_materializations: list[Materialization] = []

    def rule(self, rule: TypeRule) -> TypeRule:
        """Adds a rule that takes precedence over those so far. Works as a decorator."""
        self._rules.append(rule)
        self._converted.clear()
        return rule

    def source_materialization(self, hook: Materialization) -> Materialization:
        """Adds a hook that turns converted values back into the original type.

        Works as a decorator.
        """
        self.source_materializations.insert(0, hook)
        return hook

    def target_materialization(self, hook: Materialization) -> Materialization:
        """Adds a hook that turns a value into its converted types. Works as a decorator."""
        self.target_materializations.insert(0, hook)
        return hook

    def extended(self, *rules: TypeRule) -> TypeConverter:
        converter = TypeConverter(*self._rules, *rules)
        converter.source_materializations += self.source_materializations
        converter.target_materializations += self.target_materializations
        return converter

    def convert(self, type: Type) -> tuple[Type, ...]:
        converted = self._converted.get(type)
        if converted is None:
            answers = (rule(type, self) for rule in reversed(self._rules))
            answer = next((answer for answer in answers if answer is not None), type)
            converted = (answer,) if isinstance(answer, Type) else tuple(answer)
            self._converted[type] = converted
        return converted

    def convert_one(self, type: Type) -> Type:
        converted = self.convert(type)
        if len(converted) != 1:
            raise ValueError(f"{type} converts to {len(converted)} types, not to one")
        return converted[0]

    def convert_signature(self, types: Iterable[Type]) -> SignatureConversion:
        original = tuple(types)
        return SignatureConversion(original, tuple(map(self.convert, original)))

    def convert_function(self, type: FunctionType) -> FunctionType:
        inputs, results = map(self.convert_signature, (type.inputs, type.results))
        return FunctionType(inputs.converted, results.converted)

    def is_legal(self, types: Iterable[Type]) -> bool:
        return all(self.convert(type) == (type,) for type in types)
