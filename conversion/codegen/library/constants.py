"""Puts a program's constants into its object file. As LLVM IR text, weights would take minutes."""

from collections.abc import Sequence
from itertools import accumulate
from typing import IO

from conversion.codegen.arena import aligned
from conversion.runtime import elf
from conversion.runtime.artifact import Artifact, Global
from conversion.runtime.machine import Machine


def constants_section(machine: Machine) -> str:
    """The name of the section for constants.

    On x86 it is one for large data, which the linker puts last, so that it cannot push variables
    out of the code's reach.
    """
    return ".lrodata.hlo" if machine.is_x86 else ".rodata.hlo"


def layout(globals: Sequence[Global]) -> list[int]:
    """The offset of each constant in the section, and then the total size."""
    return list(accumulate((aligned(x.contents.nbytes) for x in globals), initial=0))


def write_object(artifact: Artifact, file: IO[bytes]) -> None:
    """Writes the object code, appends the constants, and points their section's header at them."""
    [compiled] = artifact.code
    code = bytearray(compiled.ljust(aligned(len(compiled)), b"\0"))
    _, sections = elf.kind_and_sections(compiled)
    if size := layout(artifact.globals)[-1]:
        sections[constants_section(artifact.machine)].move(code, len(code), size)
    file.write(code)
    for _, contents, _ in artifact.globals:
        file.write(contents.reshape(-1).view("u1").data)
        file.write(bytes(aligned(contents.nbytes) - contents.nbytes))
