"""Simplifies the ops that only a program written on memrefs has."""

from conversion.codegen.marks import MAY_ALIAS, entry_in
from conversion.dialects import linalg_named, memref, scf
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet
from typeconv import FunctionType, MemRefType

rules = RuleSet()


@register_pass("codegen-simplify-memrefs")
def simplify_memrefs(module: Module) -> None:
    """Rewrites `memref.copy` and `scf.parallel`, and copies results that may alias other memory."""
    apply_greedily(module, rules, fold=False)
    if MAY_ALIAS in (function := entry_in(module)).attributes:
        _copy_results(function)


def _copy_results(function: Func) -> None:
    """Copies each dynamic or strided result to a new buffer.

    The caller frees a result of dynamic size. One of static size is copied into the caller's
    memory.
    """
    end = function.body.terminator
    b = Builder.ahead_of(end)
    for position, value in enumerate(end.operands):
        type = value.type
        if isinstance(type, MemRefType) and not (type.is_static and type.layout is None):
            copy = b.allocate(b.shape(value), type.element)
            b.named(linalg_named.Copy, [value], copy)
            end.set_operand(position, b.cast(copy, MemRefType(type.shape, type.element)))
    results = tuple(end.operand_types)
    function.set_attribute("function_type", FunctionType(function.type.inputs, results))


@rules.rule(memref.Copy)
def copy(op: memref.Copy, b: Builder) -> list[Value]:
    b.named(linalg_named.Copy, [op.source], op.destination)
    return []


@rules.rule(scf.Parallel)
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
