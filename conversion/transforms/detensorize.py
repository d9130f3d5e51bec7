"""Turns tensors of rank 0 into scalars. Signatures keep their tensors."""

from collections.abc import Sequence

from conversion.dialects import scf, tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Structured
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.materializations import across_rank_zero
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet
from conversion.rewrite.signatures import has_legal_types, retype
from typeconv import TypeConverter
from typeconv.rules import detensorize

_types = TypeConverter(detensorize)
_types.source_materialization(across_rank_zero)
_types.target_materialization(across_rank_zero)
_rules = RuleSet()
_rules.rule(scf.For, scf.While, scf.If, scf.Yield, scf.Condition)(retype)


@_rules.rule(Structured)
def inline_body(op: Structured, new: Structured, b: Rewriter) -> Sequence[Value]:
    return [x.value for x in b.inline(op.body, [*map(b.scalar, new.operands)])]


def _has_no_loops(op: Operation) -> bool:
    return (
        isinstance(op, Structured)
        and bool(op.results)
        and not op.iterators
        and all(value.type.rank == 0 for value in op.operands)
    )


def _around_control_flow(ops: Sequence[Operation]) -> set[Operation]:
    """The ops that are connected to a loop or a branch through values of rank 0."""
    pending = [
        value
        for op in ops
        if op.name.startswith("scf.")
        for value in (*op.operands, *op.results, *(x for r in op.regions for x in r.args))
    ]
    tied: set[Operation] = set()
    while pending:
        value = pending.pop()
        for op in (value.producer, *value.users) if value.type.rank == 0 else ():
            is_link = isinstance(op, tensor.Extract | tensor.FromElements)
            if op is not None and op not in tied and (is_link or _has_no_loops(op)):
                tied.add(op)
                pending += (*op.operands, *op.results)
    return tied


@register_pass("linalg-detensorize")
def detensorize_ops(module: Module, *, aggressive_mode: bool = False) -> None:
    """Turns rank-0 tensors around loops and branches into scalars; in aggressive mode, all."""
    ops = module.walk()
    chosen = set(filter(_has_no_loops, ops if aggressive_mode else _around_control_flow(ops)))
    legality = (
        Target()
        .legal("scf", when=lambda op: has_legal_types(op, _types))
        .legal(Structured, when=lambda op: op not in chosen)
    )
    Conversion(legality, _rules, _types).apply(module)
    apply_greedily(module, RuleSet())  # folds each read of a tensor that was just made
