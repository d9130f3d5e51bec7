"""Runs an Artifact in this process. All such programs share one copy of the support code."""

import ctypes
import re
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from hashlib import sha256
from threading import Lock
from typing import Any, Protocol

import numpy as np

from conversion.diagnostics.errors import ExecutionError
from conversion.runtime.abi import RECORDS
from conversion.runtime.arrays import Array
from conversion.runtime.artifact import ENTRY, Artifact, HostCall
from conversion.runtime.cache import cached
from conversion.runtime.executable import Executable
from conversion.runtime.image import Image
from conversion.runtime.interrupts import Callback
from conversion.runtime.machine import host_machine
from conversion.runtime.routines import Routines, bind
from conversion.runtime.signature import ArraySpec
from conversion.runtime.support import support_code

_Pointer, _Words = ctypes.c_void_p, ctypes.POINTER(ctypes.c_int64)
_Request = ctypes.c_int64 * len(RECORDS["request"])
_LOADING = Lock()


class _Code(Protocol):
    def address(self, function: str) -> int: ...


def _load(objects: Sequence[bytes], given: Mapping[str, int], imports: Sequence[str] = ()) -> _Code:
    if host_machine().is_x86 and sys.platform == "linux":
        return Image(objects, given)
    from conversion.runtime.llvm import LoadedCode  # slow to import

    return LoadedCode(objects, given, imports)


@cache
def _support() -> dict[str, int]:
    """Loads the support code, once, and gives the address of each of its functions."""
    text = support_code(machine := host_machine())

    def compiled() -> bytes:
        from conversion.runtime.llvm import object_code

        return object_code(text, machine, optimize=False)

    code = _load(
        [cached("support", lambda: sha256(f"{machine}{text}".encode()).hexdigest(), compiled)], {}
    )
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))  # its workers outlive the interpreter
    names = re.findall(r"^define \w+ @(runtime\.\w+)", text, re.MULTILINE)
    return {name: code.address(name) for name in names}


def _function(name: str, result: Any, pointers: int) -> Callable[..., Any]:
    with _LOADING:
        return ctypes.CFUNCTYPE(result, *[_Pointer] * pointers)(_support()[name])


class LoadedArtifact(Executable):
    def __init__(self, artifact: Artifact, routines: Routines | None = None) -> None:
        if not host_machine().runs(artifact.machine):
            cpu = f"{artifact.machine.cpu} ({artifact.machine.architecture})"
            raise ExecutionError(
                f"the program was compiled for {cpu}, and cannot run on this processor"
            )
        self.artifact, self._routines = artifact, routines or {}
        self.globals = {
            name: contents if is_constant else contents.copy()
            for name, contents, is_constant in artifact.globals
        }
        self._program = program = np.zeros(len(RECORDS["program"]), np.int64)
        run = partial(_function("runtime.run", ctypes.c_int, 4), program.ctypes.data)
        free = _function("runtime.free_disowned", None, 1)
        super().__init__(artifact.signature, artifact.failures, run, free)

        self._server = _server(artifact.host_calls, self._routines, self.routine_errors)
        self._host = Callback(self._server)
        self._addresses = np.array([x.ctypes.data for x in self.globals.values()], np.int64)
        self._code = _load(artifact.code, _support(), artifact.imports)
        fields = {
            "run": self._code.address(ENTRY),
            "arena_bytes": artifact.arena_bytes,
            "scratch_bytes": artifact.scratch_bytes,
            "globals": self._addresses.ctypes.data,
            "host": ctypes.cast(self._host, _Pointer).value or 0,
            "server": id(self._server),
        }
        program[:] = [fields.get(field, 0) for field in RECORDS["program"]]
        keep = _function("runtime.keep_workspace", None, 2)
        weakref.finalize(self, lambda: keep(program.ctypes.data, None)).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.artifact, _support_digest(), self._routines)


@cache
def _support_digest() -> bytes:
    return sha256(support_code(host_machine()).encode()).digest()


def _unpickled(artifact: Artifact, support_digest: bytes, routines: Routines) -> LoadedArtifact:
    """Loads a pickled program, unless it was built against other support code.

    It would crash when it called this process's.
    """
    if host_machine().runs(artifact.machine) and support_digest != _support_digest():
        raise ExecutionError("another release pickled the program; compile it again")
    return LoadedArtifact(artifact, routines)


def _server(
    host_calls: Sequence[HostCall], own: Routines, errors: dict[int, BaseException]
) -> Callable[[int], int]:
    routines = [bind(x.routine, x.options, x.location, own) for x in host_calls]

    def serve(request: int) -> int:
        """Runs the routine that a request names. Gives 0, or 1 if the routine failed."""
        _, call, number, address = _Request.from_address(request)
        try:
            words: Any = ctypes.cast(address, _Words)
            inputs, outputs = host_calls[number].inputs, host_calls[number].outputs
            arrays, start = [], 0
            for spec in (*inputs, *outputs):
                end = start + 1 + 2 * len(spec.shape)
                arrays.append(_view(spec, words[start:end]))
                arrays[-1].flags.writeable, start = len(arrays) > len(inputs), end
            routines[number](arrays[: len(inputs)], arrays[len(inputs) :])
        except BaseException as error:  # it cannot pass through native code
            errors[call] = error
            return 1
        return 0

    return serve


def _view(spec: ArraySpec, words: Sequence[int]) -> Array:
    """Wraps native memory as an array. `words` are its address, sizes and strides in elements."""
    address, dtype, rank = words[0], spec.dtype, len(spec.shape)
    sizes, steps = words[1 : 1 + rank], words[1 + rank :]
    if 0 in sizes:
        return np.empty(sizes, dtype)
    last = sum((size - 1) * step for size, step in zip(sizes, steps, strict=True))
    memory = (ctypes.c_char * ((last + 1) * dtype.itemsize)).from_address(address)
    strides = [step * dtype.itemsize for step in steps]
    return np.ndarray(sizes, dtype, memoryview(memory), strides=strides)
