"""Loads a saved library, without a compiler."""

import ctypes
import mmap
import os
import platform
import shutil
import weakref
from _ctypes import dlclose, dlsym
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from conversion.diagnostics.errors import Error
from conversion.runtime import elf
from conversion.runtime.abi import MANIFEST_SECTION
from conversion.runtime.executable import Executable
from conversion.runtime.manifest import Manifest

_Pointer = ctypes.c_void_p


class _Library:
    """A private copy of a file, which stays loaded for as long as this object lives.

    The system would give the old code for a path that was compiled again, and crash if the file
    that it has mapped is overwritten.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        with _anonymous_file() as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
            descriptor = os.dup(copy.fileno())  # it stays open, so that no other has this path
        self.path = Path(f"/proc/self/fd/{descriptor}")
        try:
            handle = ctypes.CDLL(str(self.path))._handle
        except OSError:
            os.close(descriptor)
            raise
        weakref.finalize(self, _unload, handle, descriptor).atexit = False
        self.run = ctypes.CFUNCTYPE(ctypes.c_int, *[_Pointer] * 3)(dlsym(handle, f"{name}_run"))
        self._free = ctypes.CFUNCTYPE(None, _Pointer)(dlsym(handle, f"{name}_free"))

    def free(self, address: int) -> None:
        """Frees a result. As a bound method, it keeps the library loaded while a result lives."""
        self._free(address)


def _anonymous_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # the folder for temporary files may forbid code
        return os.fdopen(os.memfd_create("program"), "w+b")
    return TemporaryFile()


def _unload(handle: int, descriptor: int) -> None:
    dlclose(handle)
    os.close(descriptor)


class LoadedLibrary(Executable):
    def __init__(self, file: IO[bytes]) -> None:
        """Loads a library. Raises ValueError or OSError, with the reason."""
        manifest = _manifest_of(file)  # before any of the file's code can run
        if not manifest.triple.startswith(platform.machine()):
            raise ValueError(f"it was compiled for {manifest.triple}")
        self._library = library = _Library(file, manifest.name)
        super().__init__(manifest.signature, (), library.run, library.free)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self._library.path.read_bytes(),)


def _from_bytes(contents: bytes) -> LoadedLibrary:
    try:
        with _anonymous_file() as file:
            file.write(contents)
            file.flush()
            return LoadedLibrary(file)
    except (ValueError, OSError) as error:
        raise _refusal(error) from None


def _manifest_of(file: IO[bytes]) -> Manifest:
    if not os.fstat(file.fileno()).st_size:
        raise ValueError("it is empty")
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        kind, sections = elf.kind_and_sections(contents)
        if MANIFEST_SECTION not in sections:
            raise ValueError("`hlo-frontend compile` did not write it")
        if kind != elf.SHARED_OBJECT:
            raise ValueError("it is not a shared library; compile it to a .so")
        text, *others = sections[MANIFEST_SECTION].contents(contents).strip(b"\0").split(b"\0")
    if others:
        raise ValueError("several programs are linked into it")
    return Manifest.read(text)


def _refusal(error: Exception) -> Error:
    return Error(f"cannot load the program: {getattr(error, 'strerror', None) or error}")


def load_library(path: Path) -> LoadedLibrary:
    try:
        with path.open("rb") as file:
            return LoadedLibrary(file)
    except (ValueError, OSError, AttributeError) as error:
        raise _refusal(error).about(str(path)) from None
