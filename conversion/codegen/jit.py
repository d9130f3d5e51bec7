"""From LLVM IR text to machine code in this process."""

import re

import llvmlite.binding as llvm

from conversion.codegen.host import host
from conversion.ir import ExecutionError

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def _machine(level: int) -> llvm.TargetMachine:
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(host().cpu, host().features, opt=level, jit=True)


def _attributes() -> str:
    bits = 8 * host().vector_bytes
    widths = f'"prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'
    return f"attributes #0 = {{ nounwind {widths} }}"


class MachineCode:
    """It lives for as long as this object does."""

    def __init__(self, text: str, *, optimize: bool = True) -> None:
        machine = _machine(2 if optimize else 0)
        header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"'
        self._context = llvm.create_context()  # the global one would keep each constant for ever
        module = llvm.parse_assembly(f"{header}\n{text}\n{_attributes()}", self._context)
        if optimize:
            options = llvm.create_pipeline_tuning_options(speed_level=2)
            options.loop_unrolling = False  # it doubles the compile time, and gains nothing
            options.loop_vectorization = options.slp_vectorization = True
            builder = llvm.create_pass_builder(machine, options)
            builder.getModulePassManager().run(module, builder)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        _check_symbols(text)
        self._engine.finalize_object()

    def address(self, function: str) -> int:
        return int(self._engine.get_function_address(function))

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # before its context


def _check_symbols(text: str) -> None:
    """A call to a function that is missing would kill the process without a word."""
    for name in re.findall(r"^declare [^@]*@(?!llvm\.)([\w.]+)", text, re.MULTILINE):
        if not llvm.address_of_symbol(name):
            raise ExecutionError(f"the native engine needs '{name}', which this system lacks")
