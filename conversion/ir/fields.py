"""The fields of an op class, and the getters that read them from an op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from conversion.ir.attribute_kinds import Kind
from typeconv import Type

T = TypeVar("T")
Constraint = type[Type] | tuple[type[Type], ...]

REQUIRED: Any = object()
SEGMENTS = "operandSegmentSizes"


class OperandField(NamedTuple):
    constraint: Constraint
    variadic: bool


class AttributeField(NamedTuple):
    kind: Kind[Any]
    key: str  # the attribute's name in MLIR
    default: Any


class RegionField(NamedTuple):
    variadic: bool


class OpStorage(Protocol):
    """The parts of an `Operation` that its fields read."""

    @property
    def operands(self) -> Sequence[Any]: ...
    @property
    def attributes(self) -> Mapping[str, Any]: ...
    @property
    def regions(self) -> Sequence[Any]: ...


class Schema:
    """All the fields of one op class, inherited ones first."""

    def __init__(self, cls: type, inherited: Sequence[Schema]) -> None:
        self.declared: dict[str, Any] = {}
        for schema in reversed(inherited):
            self.declared |= schema.declared
        for name, field in vars(cls).items():
            if isinstance(field, AttributeField):
                self.declared[name] = field._replace(key=field.key or name)
            elif isinstance(field, OperandField | RegionField):
                self.declared[name] = field
        self.operands = self._only(OperandField)
        self.regions = self._only(RegionField)
        self.attributes = self._only(AttributeField)
        self.by_key = {field.key: field for field in self.attributes.values()}
        self.floatless_keys = {key for key, field in self.by_key.items() if field.kind.is_floatless}
        self.required_keys = [key for key, x in self.by_key.items() if x.default is REQUIRED]
        self.fewest_regions = sum(not field.variadic for field in self.regions.values())
        self.variadic = [field.variadic for field in self.operands.values()]
        self.constrained = [
            (position, name, field.constraint)
            for position, (name, field) in enumerate(self.operands.items())
            if field.constraint is not Type
        ]

    def _only(self, kind: type[T]) -> dict[str, T]:
        return {name: field for name, field in self.declared.items() if isinstance(field, kind)}

    def operand_counts(self, op: OpStorage) -> Sequence[int]:
        """How many operands each field has. The verifier checks that they add up."""
        if SEGMENTS in self.by_key:
            counts: Sequence[int] = op.attributes[SEGMENTS]
            return counts
        variadic = self.variadic
        if True not in variadic:
            return [1] * len(variadic)
        each = max(0, len(op.operands) - variadic.count(False)) // sum(variadic)
        return [each if is_variadic else 1 for is_variadic in variadic]

    def getters(self) -> dict[str, Callable[[OpStorage], Any]]:
        return (
            {name: self._operand_getter(i) for i, name in enumerate(self.operands)}
            | {name: _attribute_getter(field) for name, field in self.attributes.items()}
            | {name: _region_getter(i, f) for i, (name, f) in enumerate(self.regions.items())}
        )

    def _operand_getter(self, position: int) -> Callable[[OpStorage], Any]:
        variadic = self.variadic
        if not any(variadic[: position + 1]):
            return lambda op: op.operands[position]
        if not any(variadic[:position]) and position == len(variadic) - 1:
            return lambda op: op.operands[position:]

        def get(op: OpStorage) -> Any:
            counts = self.operand_counts(op)
            start = sum(counts[:position])
            found = op.operands[start : start + counts[position]]
            return found if variadic[position] else found[0]

        return get


def _attribute_getter(field: AttributeField) -> Callable[[OpStorage], Any]:
    _, key, default = field
    return lambda op: op.attributes.get(key, default)


def _region_getter(position: int, field: RegionField) -> Callable[[OpStorage], Any]:
    return lambda op: op.regions[position:] if field.variadic else op.regions[position]
