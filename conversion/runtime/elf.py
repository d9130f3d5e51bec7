"""The sections, symbols and relocations of a 64-bit little-endian ELF file."""

import struct
from collections.abc import Iterator, Sequence
from mmap import mmap
from typing import NamedTuple

SHARED_OBJECT = 3

_MAGIC = b"\x7fELF\x02\x01"
_HEADER = struct.Struct("<16xH22xQ12xHH")  # kind, table offset, section count, names' section
_SECTION = struct.Struct("<IIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<IBxHQ8x")  # name, binding and kind, section, offset
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend
_EXTENT_FIELDS = 24
_SYMBOLS, _RELOCATIONS = 2, 4  # kinds of section


class Section(NamedTuple):
    entry: int  # the offset of its header in the file
    name: int  # the offset of its name in the string table
    kind: int
    flags: int
    offset: int
    size: int
    link: int  # of symbols: the section of their names
    target: int  # of relocations: the section that they change
    alignment: int

    def contents(self, file: bytes | mmap) -> bytes:
        return file[self.offset : self.offset + self.size]

    def move(self, file: bytearray, offset: int, size: int) -> None:
        struct.pack_into("<QQ", file, self.entry + _EXTENT_FIELDS, offset, size)


class Symbol(NamedTuple):
    name: str
    is_global: bool
    section: int  # 0 if another file defines it
    offset: int


def sections_of(file: bytes | mmap) -> list[Section]:
    _, table, count, _ = _HEADER.unpack_from(file)
    entries = range(table, table + count * _SECTION.size, _SECTION.size)
    return [Section(entry, *_SECTION.unpack_from(file, entry)) for entry in entries]


def kind_and_sections(file: bytes | mmap) -> tuple[int, dict[str, Section]]:
    """Gives an ELF file's kind, and its sections by name.

    Raises ValueError if it is not such a file, or is truncated.
    """
    if file[: len(_MAGIC)] != _MAGIC:
        raise ValueError("it is not a 64-bit ELF file")
    try:
        (kind, _, _, names), sections = _HEADER.unpack_from(file), sections_of(file)
        strings = sections[names].contents(file)
    except (struct.error, IndexError, OverflowError):
        raise ValueError("it is cut short or damaged") from None
    return kind, {_string(strings, section.name): section for section in sections}


def symbols(file: bytes, sections: Sequence[Section]) -> list[Symbol]:
    [table] = (section for section in sections if section.kind == _SYMBOLS)
    strings = sections[table.link].contents(file)
    return [
        Symbol(_string(strings, name), info >> 4 != 0, section, offset)
        for name, info, section, offset in _SYMBOL.iter_unpack(table.contents(file))
    ]


def relocations(file: bytes, sections: Sequence[Section]) -> Iterator[tuple[int, ...]]:
    """Yields each relocation as (section, offset, kind, symbol index, addend)."""
    for section in sections:
        if section.kind == _RELOCATIONS:
            yield from (
                (section.target, *x) for x in _RELOCATION.iter_unpack(section.contents(file))
            )


def _string(strings: bytes, start: int) -> str:
    return strings[start : strings.find(b"\0", start)].decode("latin-1")
