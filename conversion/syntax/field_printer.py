"""Writes the fields of one op: its operands and its attributes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping

from conversion.diagnostics.strings import quote
from conversion.ir.affine import AffineMap
from conversion.ir.attributes import (
    GIVEN_NAME,
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DictAttr,
    ScalarAttr,
    SymbolRef,
)
from conversion.ir.core import Operation, Region, Value
from conversion.syntax.blobs import MARK, SMALLEST_BLOB
from conversion.syntax.literals import spell_dense, spell_element, spell_identifier
from typeconv import I1, I64


class FieldPrinter(ABC):
    """What an op's syntax template writes with. `Printer` adds whole ops, and so regions."""

    def __init__(self) -> None:
        self.aliases: dict[AffineMap, str] = {}
        self.blobs: list[bytes | memoryview] = []
        self._names: dict[Value, str] = {}

    @abstractmethod
    def region(self, region: Region) -> str: ...

    # Values

    def value(self, value: Value) -> str:
        return self._names.get(value, "%outside")

    def values(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.value, values))

    # Attributes

    def attribute(self, attribute: Attribute) -> str:
        match attribute:
            case bool():
                return str(attribute).lower()
            case str():
                return quote(attribute)
            case tuple():
                return f"[{', '.join(map(self._member, attribute))}]"
            case AffineMap():
                return self.aliases.setdefault(attribute, f"#map{len(self.aliases) or ''}")
            case ScalarAttr(type=type):
                return spell_element(attribute) + ("" if type is I1 else f" : {type}")
            case DenseElements(type, data) if len(data) >= SMALLEST_BLOB and type.width >= 8:
                self.blobs.append(data)
                return f'dense<"0x{MARK}{len(self.blobs) - 1}{MARK}"> : {type}'
            case DenseElements():
                return spell_dense(attribute)
            case DenseArray(element, values):
                listed = ", ".join(spell_element(ScalarAttr.of(x, element)) for x in values)
                return f"array<{element}{listed and ': '}{listed}>"
            case DictAttr():
                return self.dictionary({k: x for k, x in attribute.entries if k != GIVEN_NAME})
            case SymbolRef(name, nested):
                return "::".join(f"@{spell_identifier(part)}" for part in (name, *nested))
        return str(attribute)

    def _member(self, attribute: Attribute) -> str:
        """Prints a member of a list. As in MLIR, an `i64` goes without its type there."""
        is_plain = isinstance(attribute, ScalarAttr) and attribute.type is I64
        return self.attribute(attribute).removesuffix(" : i64" if is_plain else "")

    def dictionary(self, entries: Mapping[str, Attribute]) -> str:
        listed = (
            spell_identifier(key) + ("" if value == UNIT else f" = {self.attribute(value)}")
            for key, value in sorted(entries.items(), key=lambda entry: entry[0])
        )
        return f"{{{', '.join(listed)}}}"

    def op_attributes(self, op: Operation, keys: Iterable[str]) -> str:
        """Some of an op's attributes as a dictionary, or nothing if there are none."""
        fields, held = op.schema.by_key, op.attributes
        entries = {k: fields[k].kind.encode(held[k]) if k in fields else held[k] for k in keys}
        return self.dictionary(entries) if entries else ""
