"""Loads a saved library, without a compiler."""

import ctypes
import mmap
import os
import platform
import weakref
from pathlib import Path
from typing import IO, Any

from conversion.diagnostics.errors import Error
from conversion.runtime import elf
from conversion.runtime.abi import MANIFEST_SECTION
from conversion.runtime.executable import Executable
from conversion.runtime.manifest import Manifest

_opened: dict[tuple[int, int], tuple[IO[bytes], ctypes.CDLL]] = {}
"""By device and inode. The system knows a library by its path, and would give the old one for a
file that was compiled again. So each is loaded through a descriptor, which stays open."""


class LoadedLibrary(Executable):
    def __init__(self, file: IO[bytes]) -> None:
        """Raises ValueError or OSError, with the reason."""
        manifest = _manifest_of(file)  # before any of the file's code can run
        if not manifest.triple.startswith(platform.machine()):
            raise ValueError(f"it was compiled for {manifest.triple}")
        status = os.fstat(file.fileno())
        if (key := (status.st_dev, status.st_ino)) not in _opened:
            kept = os.fdopen(os.dup(file.fileno()), "rb")
            _opened[key] = kept, ctypes.CDLL(f"/proc/self/fd/{kept.fileno()}")
        self._file, library = _opened[key]
        run, free, release = (library[f"{manifest.name}_{x}"] for x in ("run", "free", "release"))
        run.argtypes, free.argtypes = [ctypes.c_void_p] * 3, [ctypes.c_void_p]
        super().__init__(manifest.signature, (), run, free)
        weakref.finalize(self, release).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (Path(f"/proc/self/fd/{self._file.fileno()}").read_bytes(),)


def _from_bytes(contents: bytes) -> LoadedLibrary:
    with os.fdopen(os.memfd_create("program"), "w+b") as file:
        file.write(contents)
        file.flush()
        return LoadedLibrary(file)


def _manifest_of(file: IO[bytes]) -> Manifest:
    if not os.fstat(file.fileno()).st_size:
        raise ValueError("it is empty")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        kind, sections = elf.kind_and_sections(contents)
        if MANIFEST_SECTION not in sections:
            raise ValueError("`hlo-frontend compile` did not write it")
        if kind != elf.SHARED_OBJECT:
            raise ValueError("it is not a shared library; compile it to a .so")
        _, start, size = sections[MANIFEST_SECTION]
        text, *others = contents[start : start + size].strip(b"\0").split(b"\0")
    if others:
        raise ValueError("several programs are linked into it")
    return Manifest.read(text)


def load_library(path: Path) -> LoadedLibrary:
    try:
        with path.open("rb") as file:
            return LoadedLibrary(file)
    except (ValueError, OSError, AttributeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise Error(f"cannot load the program: {reason}").about(str(path)) from None
