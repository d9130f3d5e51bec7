"""Chooses what is compiled, and for which processor."""

from conversion.codegen.marks import MAY_ALIAS, set_machine
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.ir import UNIT, Error, ExecutionError
from conversion.rewrite.passes import register_pass
from conversion.rewrite.signatures import mark_writable
from conversion.runtime.machine import machine_for
from conversion.transforms.inline import inline_calls
from typeconv import MemRefType


@register_pass("codegen-set-machine")
def choose_machine(module: Module, *, triple: str = "", cpu: str = "", threads: int = 0) -> None:
    """Records the processor that later passes compile for: by default, this one."""
    set_machine(module, machine_for(triple or None, cpu or None, threads or None))


@register_pass("codegen-select-entry")
def select_entry(module: Module, *, entry: str = "main", donate: bool = False) -> None:
    """Makes `entry` the only public function, inlines its calls, and marks writable arguments."""
    functions = {op.symbol: op for op in module.body if isinstance(op, Func)}
    if entry not in functions or functions[entry].is_declaration:
        raise Error(f"the module has no function @{entry}")
    for symbol, function in functions.items():
        function.set_attribute("sym_visibility", "public" if symbol == entry else "private")
    inline_calls(module)
    function = functions[entry]
    ops = function.skim()
    if call := next((op for op in ops if isinstance(op, Call)), None):
        raise ExecutionError(f"@{call.callee} has no body to run", call.location)
    types = *function.type.inputs, *(type for op in ops for type in op.result_types)
    if any(isinstance(type, MemRefType) for type in types):
        function.set_attribute(MAY_ALIAS, UNIT)
    mark_writable(function, donate=donate)
