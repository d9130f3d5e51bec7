"""Reads the bytes of `jax.export.Exported.serialize()`, which are a flatbuffer.

`jax.export.deserialize` would not do: it needs every pytree class of the program to be registered.
"""

from __future__ import annotations

import struct
from typing import Any

from flatbuffers.number_types import SOffsetTFlags, Uint8Flags, Uint16Flags, Uint32Flags
from flatbuffers.table import Table

from conversion.ir import Error
from conversion.syntax.types import parse_type
from hlo_frontend.importers.forms import BYTECODE_MAGIC, ExportInfo
from typeconv import Type

# The slots of the tables `Exported` and `AbstractValue`, and the members of the enum `DType`.
_ARGUMENTS, _PLATFORMS, _MODULE, _KEPT, _UNIQUE_VALUES, _ARGUMENT_INDICES = 3, 9, 13, 15, 19, 22
_SHAPE, _DTYPE = 1, 2
_ELEMENTS = (
    "i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16", "f32", "f64",
    "complex<f32>", "complex<f64>", "bf16", "i4", "ui4", "f8E4M3B11FNUZ", "f8E4M3FN", "f8E4M3FNUZ",
    "f8E5M2", "f8E5M2FNUZ", "i1", "f8E4M3", "f8E3M4", "f8E8M0FNU", "f4E2M1FN",
    "2xui32", "4xui32", "4xui32",  # random keys, which a module takes as their data
)  # fmt: skip


def read_export(data: bytes) -> tuple[bytes, ExportInfo]:
    """The portable artifact in an export, and how to call it."""
    try:
        root = _table_at(data, 0)
        artifact = bytes(_vector(root, _MODULE, Uint8Flags))
        if not artifact.startswith(BYTECODE_MAGIC):
            raise ValueError("it holds no MLIR")
        unique, kept = _tables(root, _UNIQUE_VALUES), set(_vector(root, _KEPT, Uint16Flags))
        arguments = [unique[i] for i in _vector(root, _ARGUMENT_INDICES, Uint32Flags)]
        dropped = (
            None if position in kept else _type_of(argument)
            for position, argument in enumerate(arguments or _tables(root, _ARGUMENTS))
        )
        return artifact, ExportInfo(tuple(_strings(root, _PLATFORMS)), tuple(dropped))
    except (struct.error, IndexError, TypeError, ValueError):  # a bad offset is a TypeError
        raise Error("is damaged or cut short, or is some other binary file") from None


def _type_of(value: Table) -> Type:
    sizes = "".join(f"{size if size.isdigit() else '?'}x" for size in _strings(value, _SHAPE))
    dtype = value.GetSlot(_vtable_offset(_DTYPE), 0, Uint8Flags)
    return parse_type(f"tensor<{sizes}{_ELEMENTS[dtype]}>")


def _vtable_offset(slot: int) -> int:
    return 4 + 2 * slot


def _table_at(data: bytes, reference: int) -> Table:
    table = Table(data, Table(data, 0).Indirect(reference))
    table.Get(SOffsetTFlags, table.Pos)  # raises if the table lies outside the data
    return table


def _vector(table: Table, slot: int, flags: Any) -> Any:
    """A vector of numbers, which is empty if the field is absent."""
    offset = table.Offset(_vtable_offset(slot))
    return table.GetVectorAsNumpy(flags, offset) if offset else ()


def _references(table: Table, slot: int) -> range:
    """The positions of the entries in a vector of tables or strings."""
    count = len(_vector(table, slot, Uint32Flags))
    first = table.Vector(table.Offset(_vtable_offset(slot))) if count else 0
    return range(first, first + 4 * count, 4)


def _tables(table: Table, slot: int) -> list[Table]:
    return [_table_at(table.Bytes, reference) for reference in _references(table, slot)]


def _strings(table: Table, slot: int) -> list[str]:
    """Reads each as a vector of bytes, since `Table.String` accepts one that is cut short."""
    holders = (Table(table.Bytes, reference) for reference in _references(table, slot))
    return [bytes(holder.GetVectorAsNumpy(Uint8Flags, 0)).decode() for holder in holders]
