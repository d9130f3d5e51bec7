"""A module of kernels and an entry, as LLVM IR."""

import numpy as np

from conversion.codegen.llvm import control, host, memory, scalars
from conversion.codegen.llvm.entry import write_entry
from conversion.codegen.llvm.writer import Unit
from conversion.codegen.marks import KERNEL, SUBROUTINE, entry_in
from conversion.dialects import memref
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir.arrays import array_of
from conversion.runtime.artifact import Global

RULE_MODULES = control, host, memory, scalars
"""Importing these registers their rules in `instructions`."""


def write_program(module: Module) -> Unit:
    unit = Unit()
    for op in module.body:
        if isinstance(op, memref.Global):
            contents = np.require(array_of(op.value), requirements=["C", "A"])
            unit.global_positions[op.symbol] = len(unit.globals)
            unit.globals[op.symbol] = Global(op.symbol, contents, op.is_constant)
    for op in module.body:
        if isinstance(op, Func) and SUBROUTINE in op.attributes:
            control.write_subroutine(unit, op)
        elif isinstance(op, Func) and KERNEL in op.attributes:
            control.write_kernel(unit, op)
    write_entry(unit, entry_in(module))
    return unit
