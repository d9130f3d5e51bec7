"""The table of sections of a 64-bit little-endian ELF file."""

import struct
from mmap import mmap
from typing import NamedTuple

SHARED_OBJECT = 3

_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<16xH22xQ12xHH")  # kind, where the table is, its length, that of names
_SECTION = struct.Struct("<I20xQQ24x")  # name, offset, size
_EXTENT_FIELDS = 24


class Section(NamedTuple):
    entry: int  # where it is in the table
    offset: int
    size: int

    def move(self, file: bytearray, offset: int, size: int) -> None:
        struct.pack_into("<QQ", file, self.entry + _EXTENT_FIELDS, offset, size)


def kind_and_sections(file: bytes | mmap) -> tuple[int, dict[str, Section]]:
    """Raises ValueError if it is no such file, or is cut short: the table comes last."""
    if file[: len(_MAGIC)] != _MAGIC:
        raise ValueError("it is not a 64-bit ELF file")
    try:
        kind, table, count, names = _HEADER.unpack_from(file)
        entries = range(table, table + count * _SECTION.size, _SECTION.size)
        rows = {entry: _SECTION.unpack_from(file, entry) for entry in entries}
        _, start, size = rows[entries[names]]
    except (struct.error, IndexError, OverflowError):
        raise ValueError("it is cut short or damaged") from None
    strings = file[start : start + size]
    return kind, {
        strings[name:].partition(b"\0")[0].decode("latin-1"): Section(entry, offset, size)
        for entry, (name, offset, size) in rows.items()
    }
