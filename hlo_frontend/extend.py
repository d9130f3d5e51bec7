"""What a plug-in uses to change how HLO is lowered. Its ops and passes need only `conversion`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import hlo_frontend.dialect.all  # noqa: F401 (it registers the ops that are named here)
from conversion.engines.outside import engine
from conversion.ir import Error, Operation
from conversion.ir.unregistered import UnregisteredOp
from conversion.registries import record, register
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.passes import Step, register_pass
from conversion.rewrite.rules import Outcome
from conversion.runtime.routines import routine
from conversion.syntax.parser import find_op_class
from hlo_frontend.dialect.base import FLOAT, Elements
from hlo_frontend.lowering import to_linalg  # our rules come first, so that a plug-in's win
from hlo_frontend.lowering.base import ABOVE_OURS, lowerings
from hlo_frontend.lowering.custom_calls import Call, custom_call
from hlo_frontend.lowering.scalar.table import scalar_rule
from hlo_frontend.lowering.to_linalg_ext import ext_legality, ext_rules, tensors
from hlo_frontend.plugins import ADDED_PASSES, scope

__all__ = [
    "Call",
    "Elements",
    "custom_call",
    "engine",
    "lowering",
    "pipeline_pass",
    "routine",
    "scalar_lowering",
    "scope",
]

Function = TypeVar("Function", bound=Callable[..., Any])


def _op_class(op: str | type[Operation]) -> type[Operation]:
    return find_op_class(op) if isinstance(op, str) else op


def lowering(op: str | type[Operation]) -> Callable[[Function], Function]:
    """Makes `function(op, new, builder)` the first rule that is tried on an op of any dialect.

    `new` reads like `op`, but has signless operands. If the function refuses, ours takes over.
    """
    kind = _op_class(op)
    if issubclass(kind, UnregisteredOp) and kind.name.partition(".")[0] in to_linalg.HLO_DIALECTS:
        warnings.warn(f"'{kind.name}' is not a known op: is it spelled right?", stacklevel=2)
    if to_linalg.conversion_to_linalg().target.statement(kind).legality is True:
        message = f"'{kind.name}' is never lowered, so its rule never runs: use a pipeline_pass"
        warnings.warn(message, stacklevel=2)

    def add(function: Function) -> Function:
        def on_tensors(op: Operation, new: Operation, b: Rewriter) -> Outcome:
            outcome: Outcome = function(op, op.reading(tensors(b, op.operands)), b)
            return outcome

        lowerings.rule(kind, benefit=ABOVE_OURS)(function)
        record(function, partial(lowerings.remove, function))
        if ext_legality.is_illegal(kind):  # an earlier pass takes it
            on_tensors.__name__ = function.__name__
            ext_rules.rule(kind, benefit=ABOVE_OURS)(on_tensors)
            record(function, partial(ext_rules.remove, on_tensors))
        return function

    return add


def scalar_lowering(
    op: str | type[Operation], elements: Elements = FLOAT
) -> Callable[[Function], Function]:
    """Makes a function of Scalars the meaning of an elementwise op, in regions too."""
    kind = _op_class(op)
    if issubclass(kind, UnregisteredOp):
        raise Error(f"'{kind.name}' is not a known op")
    return scalar_rule(kind, elements)


def pipeline_pass(
    name: str, *, before: str | None = None, after: str | None = None
) -> Callable[[Function], Function]:
    """Registers `function(module)` as a pass, and runs it in every lowering.

    It runs just before or after the first pass of the given name; by default, last.
    """
    if before and after:
        raise Error(f"the pass '{name}' can run before one pass or after one, but not both")

    def add(function: Function) -> Function:
        register(ADDED_PASSES, name, (Step(name), before, after), function)
        return register_pass(name)(function)

    return add
