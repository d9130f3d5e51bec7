"""Links x86-64 object files into this process, so that a program from the cache needs no LLVM.

They are built for the large code model, in which every relocation is a 64-bit address.
"""

import ctypes
import mmap
import struct
from collections.abc import Mapping, Sequence

from conversion.diagnostics.errors import ExecutionError
from conversion.runtime.elf import Section, relocations, sections_of, symbols

_ALLOCATED, _EXECUTABLE = 2, 4  # a section's flags
_ZEROS, _UNWINDING = 8, 0x70000001  # its kinds
_ADDRESS = 1  # R_X86_64_64

_process = ctypes.CDLL(None, use_errno=True)


class Image:
    """Linked object files. Their code stays in memory for as long as this object lives."""

    def __init__(self, objects: Sequence[bytes], given: Mapping[str, int]) -> None:
        """Links the objects.

        A symbol that they lack comes from `given`, or else from the process.
        """
        tables = list(map(sections_of, objects))
        offsets, code_bytes, total_bytes = _layout(tables)
        self._memory = memory = mmap.mmap(-1, total_bytes, mmap.MAP_PRIVATE)
        base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        listed = list(map(symbols, objects, tables))
        self._defined = {
            symbol.name: base + places[symbol.section] + symbol.offset
            for own, places in zip(listed, offsets, strict=True)
            for symbol in own
            if symbol.is_global and symbol.section in places
        }
        for file, table, own, places in zip(objects, tables, listed, offsets, strict=True):
            for number, place in places.items():
                if (section := table[number]).kind != _ZEROS:
                    memory[place : place + section.size] = section.contents(file)
            addresses = [
                base + places[x.section] + x.offset
                if x.section in places
                else self._defined.get(x.name) or given.get(x.name) or _of_the_process(x.name)
                for x in own
            ]
            for number, offset, kind, symbol, addend in relocations(file, table):
                if number in places:
                    if kind != _ADDRESS or not addresses[symbol]:
                        raise _cannot_link(own[symbol].name, kind)
                    struct.pack_into(
                        "<q", memory, places[number] + offset, addresses[symbol] + addend
                    )
        if _process.mprotect(ctypes.c_void_p(base), code_bytes, mmap.PROT_READ | mmap.PROT_EXEC):
            raise ExecutionError("this system does not let a process run code that it generates")

    def address(self, function: str) -> int:
        return self._defined[function]


def _layout(tables: Sequence[Sequence[Section]]) -> tuple[list[dict[int, int]], int, int]:
    """Gives the offset of each section, and where the code pages and the data pages end."""
    offsets: list[dict[int, int]] = [{} for _ in tables]
    ends, end = [], 0
    for wanted in (_ALLOCATED | _EXECUTABLE, _ALLOCATED):
        for places, table in zip(offsets, tables, strict=True):
            for number, section in enumerate(table):
                if (
                    section.flags & (_ALLOCATED | _EXECUTABLE) == wanted
                    and section.kind != _UNWINDING
                ):
                    places[number] = end + -end % max(section.alignment, 1)
                    end = places[number] + section.size
        ends.append(end := end + -end % mmap.PAGESIZE)
    return offsets, ends[0], ends[1]


def _of_the_process(name: str) -> int:
    function = getattr(_process, name, None) if name else None
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


def _cannot_link(name: str, kind: int) -> ExecutionError:
    if kind != _ADDRESS:
        return ExecutionError(f"LLVM refers to '{name}' by a relocation of the unknown kind {kind}")
    return ExecutionError(f"the native engine needs '{name}', which this system lacks")
