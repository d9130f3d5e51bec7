"""From LLVM IR text to an object file, and from that to code in this process."""

import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ctypes import string_at
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite.binding import ffi
from llvmlite.binding.newpassmanagers import NewPassManager

from conversion.diagnostics.errors import ExecutionError
from conversion.runtime.machine import Machine
from typeconv.caching import recent

_STACK_BYTES = 8 << 20
"""LLVM recurses deeply, and the program around us may have asked for small stacks."""


@cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()


def _target_machine(triple: str, level: int, *, is_linked: bool = False) -> llvm.TargetMachine:
    """A target machine for the baseline processor.

    A function that may use more features names attribute group #0.
    """
    _initialize()
    target = llvm.Target.from_triple(triple)
    if is_linked:
        return target.create_target_machine(opt=level, reloc="pic", codemodel="default")
    return target.create_target_machine(opt=level, jit=True)  # its sections may lie far apart


def _attributes(machine: Machine) -> str:
    features, bits = ",".join(f"+{name}" for name in machine.features), 8 * machine.vector_bytes
    return (
        f'attributes #0 = {{ nounwind "tune-cpu"="{machine.cpu}" "target-features"="{features}"'
        f' "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}" }}'
    )


def object_code(
    text: str, machine: Machine, *, optimize: bool = True, is_linked: bool = False
) -> bytes:
    """Compiles LLVM IR to an object file: for this process or, if `is_linked`, for a linker."""
    target = _target_machine(machine.triple, 2 if optimize else 0, is_linked=is_linked)
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{target.target_data}"'
    context = llvm.create_context()  # the global one would keep each constant for ever
    with (
        target,
        llvm.parse_assembly(f"{header}\n{text}\n{_attributes(machine)}", context) as module,
    ):
        if optimize:
            _optimize(module, target)
        return _emit(module, target)


class Piece(NamedTuple):
    """A module that is compiled by itself."""

    text: str
    optimize: bool
    recurs: bool = False  # in other programs, so its object code is worth remembering


_recent_object_code = recent(object_code)


def object_files(pieces: Sequence[Piece], machine: Machine) -> tuple[bytes, ...]:
    """Compiles the pieces on the machine's threads, as far as the system gives threads."""
    _initialize()
    waiting, objects = enumerate(pieces), [b""] * len(pieces)

    def work() -> None:
        for position, (text, optimize, recurs) in waiting:
            compile = _recent_object_code if recurs else object_code
            objects[position] = compile(text, machine, optimize=optimize)

    with ThreadPoolExecutor(machine.threads) as pool:
        helpers, usual_stack = [], threading.stack_size(_STACK_BYTES)
        with suppress(RuntimeError):
            for _ in range(1, min(machine.threads, len(pieces))):
                helpers.append(pool.submit(work))
        threading.stack_size(usual_stack)
        try:
            work()
        finally:
            deque(waiting, maxlen=0)  # after an error or Ctrl-C, the helpers take no more
        for helper in helpers:
            helper.result()
    return tuple(objects)


def _unlocked(name: str) -> Any:
    """A function of llvmlite without its global lock. A module in its own context needs none."""
    return getattr(ffi.lib, f"LLVMPY_{name}")._cfn


def _emit(module: llvm.ModuleRef, target: llvm.TargetMachine) -> bytes:
    with ffi.OutputString() as error:
        if not (buffer := _unlocked("TargetMachineEmitToMemory")(target, module, 1, error)):
            raise ExecutionError(f"LLVM cannot compile the program: {error}")
    code = string_at(ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer))
    ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code


def _optimize(module: llvm.ModuleRef, target: llvm.TargetMachine) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False  # it doubles the compile time, and gains nothing
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(target, options)
    manager = builder.getModulePassManager()
    _unlocked("RunNewModulePassManager")(manager, module, builder)
    NewPassManager._dispose(manager)  # its own `close` finds another base's empty method
    manager.detach()


class LoadedCode:
    """Links object files through LLVM, on the systems that `Image` does not support."""

    def __init__(
        self, objects: Sequence[bytes], given: Mapping[str, int], imports: Iterable[str]
    ) -> None:
        target = _target_machine(llvm.get_process_triple(), 0)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target)
        for name, address in given.items():
            llvm.add_symbol(name, address)
        for name in imports:  # a call to one that is missing would kill the process without a word
            if not llvm.address_of_symbol(name):
                raise ExecutionError(f"the native engine needs '{name}', which this system lacks")
        for code in objects:
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))
