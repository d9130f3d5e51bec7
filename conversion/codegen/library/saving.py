"""Writes a library and its header, each atomically."""

import os
import platform
import re
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from conversion.codegen.library.constants import write_object
from conversion.codegen.library.header import FIRST_WORDS, header_for
from conversion.ir import Error
from conversion.runtime.artifact import Artifact
from conversion.runtime.machine import Machine


def prefix_for(path: Path, name: str | None) -> str:
    """The prefix of the library's C functions. Raises if `path` cannot be saved to."""
    if path.suffix not in (".so", ".o"):
        raise Error(f"cannot tell what to write to {path}: its name must end in .so or .o")
    header = path.with_suffix(".h")
    if header.is_file() and not header.read_bytes().startswith(FIRST_WORDS.encode()):
        raise Error(
            f"{header} is in the way of the library's header; move it, or choose another name"
        )
    if name is None:
        name = re.sub(r"\W+", "_", path.stem, flags=re.ASCII)
        return name if name[0].isalpha() else f"model_{name}"
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise Error(f"'{name}' cannot begin the name of a C function")
    return name


def save(artifact: Artifact, path: Path, name: str) -> None:
    try:
        with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            code, header = Path(folder, "program.o"), Path(folder, "program.h")
            header.write_text(header_for(artifact, name))
            with code.open("wb") as file:
                write_object(artifact, file)
            (_linked(code, artifact.machine) if path.suffix == ".so" else code).replace(path)
            header.replace(path.with_suffix(".h"))
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _linked(code: Path, machine: Machine) -> Path:
    is_native = machine.architecture == platform.machine()
    default = "cc" if is_native else f"{machine.triple.replace('-unknown', '')}-gcc"
    linker, library = shlex.split(os.environ.get("CC") or default), code.with_suffix(".so")
    flags = "-shared", "-static-libgcc", "-Wl,-z,defs", "-pthread", "-lm"
    way_out = "set CC to a C compiler for the target, or write a .o, which needs none"
    try:
        command = [*linker, os.path.abspath(code), "-o", os.path.abspath(library), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Error(
            f"cannot run the linker {linker[0]}: {error.strerror}", notes=[way_out]
        ) from None
    if done.returncode:
        raise Error(f"{linker[0]} cannot link the library", notes=[done.stderr.strip(), way_out])
    return library
