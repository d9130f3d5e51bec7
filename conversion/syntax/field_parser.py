"""Reads the fields of one op: its operands with their types, and its attributes."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from conversion.diagnostics.location import SourceText
from conversion.ir.attribute_kinds import DICTIONARY, Kind
from conversion.ir.core import Operation, Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.syntax.attribute_parser import AttributeParser
from conversion.syntax.cursor import SPACE, token
from typeconv import Type

T = TypeVar("T")


VALUE_NAME = r"%[\w$.-]++"
_VALUE = token(rf"{VALUE_NAME}(?:#\d++)?")
_NEXT_VALUE = re.compile(rf",{SPACE}(?=%)")
_OLD_SEGMENTS = "operand_segment_sizes", "odsOperandSegmentSizes"


class Argument(NamedTuple):
    name: str
    type: Type
    position: int
    annotation: str | None = None  # its `loc(...)`


class Draft:
    """What has been read of an op so far."""

    def __init__(self, op_class: type[Operation]) -> None:
        self.op_class = op_class
        self.fields: dict[str, list[Value]] = {name: [] for name in op_class.schema.operands}
        self.attributes: dict[str, Any] = {}
        self.regions: list[Region] = []
        self.result_types: list[Type] | None = None

    @property
    def operands(self) -> list[Value]:
        return [value for values in self.fields.values() for value in values]


class FieldParser(AttributeParser, ABC):
    """What an op's syntax template reads with. `Parser` adds whole ops, and so regions."""

    def __init__(self, source: SourceText, blobs: Sequence[bytes] = ()) -> None:
        super().__init__(source, blobs)
        self._scope: dict[str, Value] = {}

    @abstractmethod
    def region(self, owner: type[Operation], arguments: Sequence[Argument] = ()) -> Region: ...

    # Values

    def value(self) -> Value:
        start, name = self.position, self.need(_VALUE, "a value such as %0")
        value = self._scope.get(name) or self._scope.get(name.removesuffix("#0"))
        if value is None:
            raise self.error(f"use of undefined value '{name}'", start)
        return value

    def values(self) -> list[Value]:
        """Reads any number of values. A comma that no value follows is left for the caller."""
        values = [self.value()] if self.at("%") else []
        while values and (comma := _NEXT_VALUE.match(self.text, self.position)):
            self.position = comma.end()
            values.append(self.value())
        return values

    def types_of(self, values: Sequence[Value]) -> None:
        """Reads one type for each value, and checks it."""
        for index, value in enumerate(values):
            if index:
                self.expect(",")
            start = self.position
            self.check_types([value], [self.type()], start)

    def check_types(self, values: Sequence[Value], types: Sequence[Type], position: int) -> None:
        if len(values) != len(types):
            raise self.error(f"{len(values)} operands are given {len(types)} types", position)
        for value, type in zip(values, types, strict=True):
            if value.type is not type:
                name = next(name for name, known in self._scope.items() if known is value)
                message = f"'{name}' is used as {type}, but was defined as {value.type}"
                raise self.error(message, position)

    # Attributes

    def attribute_of(self, kind: Kind[T], key: str) -> T:
        """Reads an attribute in its custom syntax."""
        return self.checked(self.position, lambda: kind.parse(self), f"'{key}'")

    def attributes_into(self, draft: Draft) -> None:
        """Reads a dictionary, or an alias of one, into the op's attributes."""
        position, fields = self.position, draft.op_class.schema.by_key
        for key, entry in self.attribute_of(DICTIONARY, "attributes").entries:
            if key in _OLD_SEGMENTS and SEGMENTS in fields:
                key = SEGMENTS
            try:
                draft.attributes[key] = fields[key].kind.decode(entry) if key in fields else entry
            except ValueError as error:
                message = f"'{draft.op_class.name}' op attribute '{key}' {error}"
                raise self.error(message, position) from None
