"""A compiled function, and the memory that each run of it needs."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np

from conversion.codegen.arena import ALIGNMENT
from conversion.codegen.compiler import compile_function
from conversion.codegen.jit import MachineCode
from conversion.codegen.llvm.entry import ENTRY, description_length, is_preallocated
from conversion.codegen.runtime import Context, HostFunction, load_runtime, pool_address
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.dialects.linalg_ext import Fft, LibraryCall
from conversion.execute import library
from conversion.ir import ExecutionError
from conversion.rewrite.passes import paused_collector
from conversion.runtime.arrays import Array, dtype_of
from typeconv import Type

_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object)


class NativeFunction:
    """It may be called from several threads at once, and after a fork."""

    def __init__(self, module: Module, function: Func) -> None:
        with paused_collector():
            unit, bufferized, arena = compile_function(module, function.symbol)
        self._host_calls = [_HostCall(op) for op in unit.host_calls]
        self._failures, self._constants = unit.failures, unit.constants
        self._arena_size = arena.size
        types = bufferized.type.results
        self._described = {i: type for i, type in enumerate(types) if not is_preallocated(type)}
        self._blanks = [
            (description_length(type), np.int64)
            if i in self._described
            else (type.shape, dtype_of(type.element))
            for i, type in enumerate(types)
        ]
        load_runtime()
        self._code = MachineCode(unit.text())
        self._entry = _Entry(self._code.address(ENTRY))
        self._idle: list[_Workspace] = []

    @property
    def scratch_bytes(self) -> int:
        """The most memory, apart from arguments and results, that a run has needed so far."""
        return self._arena_size + max((x.context.peak_bytes for x in self._idle), default=0)

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        try:
            results: list[Array] = [np.empty(shape, dtype) for shape, dtype in self._blanks]
            workspace = self._take_workspace()
        except (MemoryError, ValueError):
            raise ExecutionError("there is not enough memory for the program's arrays") from None
        context = workspace.context
        context.pool = pool_address()
        try:
            self._entry(workspace.context_address, workspace.arena_address, (*arguments, *results))
            if context.failure:
                raise workspace.take_error() or ExecutionError(*self._failures[context.failure - 1])
            for position, type in self._described.items():
                results[position] = _described(results[position].tolist(), type).copy()
            return results
        finally:
            context.failure = 0
            context.free_all()
            self._idle.append(workspace)

    def _take_workspace(self) -> _Workspace:
        try:
            return self._idle.pop()
        except IndexError:
            return _Workspace(self._arena_size, self._host_calls)


class _Workspace:
    """What one run at a time uses. It is kept, since fresh pages cost more than most kernels."""

    def __init__(self, arena_size: int, host_calls: Sequence[_HostCall]) -> None:
        self._arena = np.empty(arena_size + ALIGNMENT, np.uint8)
        self.arena_address = -(-self._arena.ctypes.data // ALIGNMENT) * ALIGNMENT
        self.context = Context()
        self.context_address = address = ctypes.addressof(self.context)
        self._errors: list[BaseException] = []
        errors = self._errors

        def call_host(number: int, words: Any) -> None:
            try:
                host_calls[number](words)
            except BaseException as error:  # it cannot pass through native code
                errors.append(error)
                Context.from_address(address).failure = -1

        self.context.host = HostFunction(call_host)

    def take_error(self) -> BaseException | None:
        return self._errors.pop() if self._errors else None


class _HostCall:
    def __init__(self, op: Fft | LibraryCall) -> None:
        self._routine, self._types = library.bind(op), op.operand_types
        self._input_count = len(op.inputs)

    def __call__(self, words: Any) -> None:
        arrays, start = [], 0
        for position, type in enumerate(self._types):
            arrays.append(_described(words[start : start + description_length(type)], type))
            arrays[-1].flags.writeable = position >= self._input_count
            start += description_length(type)
        self._routine(arrays[: self._input_count], arrays[self._input_count :])


def _described(words: Sequence[int], type: Type) -> Array:
    """A view of native memory."""
    address, dtype = words[0], dtype_of(type.element)
    sizes, steps = words[1 : 1 + type.rank], words[1 + type.rank :]
    if 0 in sizes:
        return np.empty(sizes, dtype)
    last = sum((size - 1) * step for size, step in zip(sizes, steps, strict=True))
    memory = (ctypes.c_char * ((last + 1) * dtype.itemsize)).from_address(address)
    return np.ndarray(
        sizes, dtype, memoryview(memory), strides=[step * dtype.itemsize for step in steps]
    )
