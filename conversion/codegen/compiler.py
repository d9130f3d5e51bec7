"""The passes that take a function from tensors to LLVM IR text."""

from typing import NamedTuple

import numpy as np

from conversion.codegen.arena import Arena
from conversion.codegen.legalize import legalization
from conversion.codegen.llvm.control import write_kernel
from conversion.codegen.llvm.entry import write_entry
from conversion.codegen.llvm.writer import Unit
from conversion.codegen.loops import convert_to_loops
from conversion.codegen.outlining import HOT, KERNEL, outline_kernels
from conversion.codegen.runtime import thread_count
from conversion.codegen.strips import run_in_strips
from conversion.dialects import linalg_named, memref, scf
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.ir import ExecutionError, Value
from conversion.ir.arrays import array_of
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.rules import RuleSet
from conversion.transforms.bufferize import bufferize
from conversion.transforms.checks import generate_runtime_verification
from conversion.transforms.inline import inline_calls
from conversion.transforms.quant import lower_quant_ops, strip_func_quant_types
from typeconv import MemRefType, QuantizedType

hand_written_rules = RuleSet()
"""For the ops that only a program which came with memrefs has."""


class Compiled(NamedTuple):
    unit: Unit
    function: Func
    arena: Arena


def compile_function(module: Module, name: str) -> Compiled:
    """The module is left as it was."""
    module, function = _isolated(module, name)
    ops = function.skim()
    if call := next((op for op in ops if isinstance(op, Call)), None):
        raise ExecutionError(f"@{call.callee} has no body to run", call.location)
    types = (*function.type.inputs, *(type for op in ops for type in op.result_types))
    may_alias = any(isinstance(type, MemRefType) for type in types)

    if any(isinstance(type.element, QuantizedType) for type in types):
        lower_quant_ops(module)
        strip_func_quant_types(module)
    if not may_alias:
        run_in_strips(function, thread_count())
    bufferize(module)
    generate_runtime_verification(module)
    apply_greedily(module, hand_written_rules, fold=False)
    if not may_alias:
        outline_kernels(module, function)
    convert_to_loops(module)
    legalization().apply(module)
    eliminate_dead_code(module.body)

    unit, arena = Unit(), Arena(function)
    for op in module.body:
        if isinstance(op, memref.Global):
            contents = np.require(array_of(op.value), requirements=["C", "A"])
            unit.constants[op.symbol] = contents if op.is_constant else contents.copy()
    for op in module.body:
        if isinstance(op, Func) and KERNEL in op.attributes:
            write_kernel(unit, op, is_hot=HOT in op.attributes)
    write_entry(unit, function, arena)
    return Compiled(unit, function, arena)


def _isolated(module: Module, name: str) -> tuple[Module, Func]:
    """A copy of the module, in which the function is the only one and calls no other."""
    module = module.clone()
    functions = {op.symbol: op for op in module.body if isinstance(op, Func)}
    for symbol, function in functions.items():
        function.set_attribute("sym_visibility", "public" if symbol == name else "private")
    inline_calls(module)
    return module, functions[name]


@hand_written_rules.rule(memref.Copy)
def copy(op: memref.Copy, b: Builder) -> list[Value]:
    b.named(linalg_named.Copy, [op.source], op.destination)
    return []


@hand_written_rules.rule(scf.Parallel)
def one_by_one(op: scf.Parallel, b: Builder) -> list[Value]:
    def nest(counters: list[Value]) -> None:
        depth = len(counters)
        if depth == len(op.lowers):
            b.inline_mapped(op.body, dict(zip(op.body.args, counters, strict=True)), None)
        else:
            start, stop, step = (b.as_dim(x[depth]) for x in (op.lowers, op.uppers, op.steps))
            b.for_range(start, stop, lambda i: nest([*counters, i.value]), step=step)

    nest([])
    return []
