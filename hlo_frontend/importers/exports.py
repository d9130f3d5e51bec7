"""Reads the bytes of `jax.export.Exported.serialize()`, which are a flatbuffer.

`jax.export.deserialize` would not do: it needs every pytree class of the program to be registered.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from conversion.ir import Error
from conversion.syntax.types import parse_type
from hlo_frontend.importers.forms import BYTECODE_MAGIC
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


class Convention(NamedTuple):
    """What an export says about calling its module, beyond what the module itself does."""

    platforms: tuple[str, ...] = ()
    dropped: tuple[Type | None, ...] = ()  # for each argument: its type, if `main` leaves it out


def read_export(data: bytes) -> tuple[bytes, Convention]:
    """The portable artifact in an export, and how to call it."""
    try:
        root = _Table(data, 0)
        [artifact] = root.values(_MODULE, "s")
        if not artifact.startswith(BYTECODE_MAGIC):
            raise ValueError("it holds no MLIR")
        unique, kept = root.tables(_UNIQUE_VALUES), set(root.values(_KEPT, "H"))
        arguments = [unique[i] for i in root.values(_ARGUMENT_INDICES, "I")]
        dropped = (
            None if position in kept else _type_of(argument)
            for position, argument in enumerate(arguments or root.tables(_ARGUMENTS))
        )
        return artifact, Convention(tuple(root.strings(_PLATFORMS)), tuple(dropped))
    except (struct.error, IndexError, ValueError):
        raise Error("is damaged or cut short, or is some other binary file") from None


def _type_of(value: _Table) -> Type:
    sizes = "".join(f"{size if size.isdigit() else '?'}x" for size in value.strings(_SHAPE))
    return parse_type(f"tensor<{sizes}{_ELEMENTS[value.byte(_DTYPE)]}>")


class _Table:
    """The table that the offset at `reference` points to. A field that is absent reads as empty."""

    def __init__(self, data: bytes, reference: int) -> None:
        self._data = data
        self._start = self._follow(reference)
        self._vtable = self._start - self._number("i", self._start)

    def byte(self, slot: int) -> int:
        field = self._field(slot)
        return self._data[field] if field else 0

    def values(self, slot: int, code: str) -> tuple[Any, ...]:
        """A vector, unpacked by one of `struct`'s codes."""
        field = self._field(slot)
        return self._vector(field, code) if field else ()

    def tables(self, slot: int) -> list[_Table]:
        return [_Table(self._data, reference) for reference in self._references(slot)]

    def strings(self, slot: int) -> list[str]:
        return [self._vector(reference, "s")[0].decode() for reference in self._references(slot)]

    def _references(self, slot: int) -> range:
        count = len(self.values(slot, "I"))
        first = self._follow(self._field(slot)) + 4
        return range(first, first + 4 * count, 4)

    def _field(self, slot: int) -> int:
        entry = 4 + 2 * slot
        offset = entry < self._number("H", self._vtable) and self._number("H", self._vtable + entry)
        return offset and self._start + offset

    def _vector(self, reference: int, code: str) -> tuple[Any, ...]:
        start = self._follow(reference)
        return struct.unpack_from(f"<{self._number('I', start)}{code}", self._data, start + 4)

    def _follow(self, reference: int) -> int:
        return reference + self._number("I", reference)

    def _number(self, code: str, position: int) -> int:
        return int(struct.unpack_from(f"<{code}", self._data, position)[0])
