"""The attributes by which the passes of code generation communicate."""

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import DictAttr, Error
from conversion.runtime.machine import Machine

MACHINE = "codegen.machine"
"""On the module: the machine that it is compiled for."""

MAY_ALIAS = "codegen.may_alias"
"""On an entry that had memrefs before bufferization, any two of which may alias."""

KERNEL = "codegen.kernel"
"""On a kernel: a function in which no argument that it writes aliases another."""

SUBROUTINE = "codegen.subroutine"
"""On a part of a kernel that other kernels, of any program, may call too. It cannot fail."""

HOT = "codegen.hot"
"""On a function that is worth optimising. That takes longer than 1,000 runs of a small one."""

SHORT_LOOPS = "codegen.short_loops"
"""On a kernel whose inner loops are too short for vectors, though LLVM cannot tell their bounds."""

BLOCK = "codegen.block"
"""On a step of a blocked factorization. Few of its blocks are thin, so it needs no streams."""


def set_machine(module: Module, machine: Machine) -> None:
    fields = machine._asdict() | {"threads": str(machine.threads)}
    module.set_attribute(MACHINE, DictAttr.of(fields))


def machine_of(module: Module) -> Machine:
    if MACHINE not in module.attributes:
        raise Error("the module names no machine; run codegen-set-machine first")
    fields = module.attributes[MACHINE].as_dict()
    return Machine(**fields | {"threads": int(fields["threads"])})


def entry_in(module: Module) -> Func:
    public = [op for op in module.body if isinstance(op, Func) and op.is_public]
    if len(public) != 1 or public[0].is_declaration:
        raise Error("the module has no single public function; run codegen-select-entry first")
    return public[0]
