"""How an op class declares its operands, attributes and regions.

Each declaration is typed as what reading it gives; the class turns it into a property.
"""

from collections.abc import Sequence
from typing import Any, TypeVar, cast, overload

from conversion.ir.attribute_kinds import INT32_LIST, Kind
from conversion.ir.core import Region, Value
from conversion.ir.fields import (
    REQUIRED,
    SEGMENTS,
    AttributeField,
    Constraint,
    OperandField,
    RegionField,
)
from typeconv import Type

T = TypeVar("T")


def operand(constraint: Constraint = Type) -> Value:
    return cast(Value, OperandField(constraint, variadic=False))


def operands(constraint: Constraint = Type) -> Sequence[Value]:
    """Any number of operands. Several such fields are equally long, unless there are `segments`."""
    return cast(Sequence[Value], OperandField(constraint, variadic=True))


@overload
def attribute(kind: Kind[T], key: str = "", *, default: None) -> T | None: ...
@overload
def attribute(kind: Kind[T], key: str = "", *, default: T = ...) -> T: ...
def attribute(kind: Kind[T], key: str = "", *, default: Any = REQUIRED) -> Any:
    """Declares an attribute. `key` is the name in MLIR, where that differs from the field's."""
    return AttributeField(kind, key, default)


def segments() -> tuple[int, ...]:
    """Declares that the op stores how many operands each of its fields has."""
    return attribute(INT32_LIST, SEGMENTS)


def region() -> Region:
    return cast(Region, RegionField(variadic=False))


def regions() -> Sequence[Region]:
    return cast(Sequence[Region], RegionField(variadic=True))
