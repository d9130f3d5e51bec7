"""Reads flatbuffers, such as exports and FFT descriptors. A damaged one raises `struct.error`."""

from __future__ import annotations

import struct
from typing import Any


class Table:
    """The table that the offset at `reference` points to. A field that is absent reads as empty."""

    def __init__(self, data: bytes, reference: int) -> None:
        self._data = data
        self._start = self._follow(reference)
        self._vtable = self._start - self._number("i", self._start)

    def scalar(self, slot: int, code: str) -> Any:
        """A number, unpacked by one of `struct`'s codes."""
        field = self._field(slot)
        return struct.unpack_from(f"<{code}", self._data, field)[0] if field else 0

    def values(self, slot: int, code: str) -> tuple[Any, ...]:
        """A vector, unpacked by one of `struct`'s codes."""
        field = self._field(slot)
        return self._vector(field, code) if field else ()

    def tables(self, slot: int) -> list[Table]:
        return [Table(self._data, reference) for reference in self._references(slot)]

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
