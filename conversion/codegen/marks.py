"""The attributes by which the passes of code generation tell each other things."""

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import DictAttr, Error
from conversion.runtime.machine import Machine

MACHINE = "codegen.machine"
"""On the module: what it is compiled for."""

MAY_ALIAS = "codegen.may_alias"
"""On an entry that came with memrefs, any two of which may be the same memory."""

KERNEL = "codegen.kernel"
"""On a function that writes no memory which it can also reach by another argument."""

HOT = "codegen.hot"
"""On a kernel that is worth optimising, which takes longer than 1,000 runs of a small one."""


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
