"""From tensors to memrefs: in place where that is safe, and freed after the last use.

A function does not write its arguments unless it is asked to, and its caller owns its results.
"""

from conversion.dialects.bufferization import MaterializeInDestination
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.dialects.linalg_named import Copy
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.signatures import writable_arguments
from conversion.transforms.bufferize import control, data
from conversion.transforms.bufferize.scope import Constants
from conversion.transforms.dps import computation_rules
from conversion.transforms.generics import plain_form_rules

RULE_MODULES = control, data
"""Importing these registers their rules in `buffer_rules`."""


_preparation = computation_rules + plain_form_rules


@_preparation.rule(MaterializeInDestination)
def materialize_by_copy(op: MaterializeInDestination, b: Builder) -> Value:
    return b.named(Copy, [op.source], op.destination)


@register_pass("bufferize")
def bufferize(module: Module, *, write_arguments: bool = False) -> None:
    """Replaces tensors by memrefs.

    With `write_arguments`, a function that no other calls may overwrite those that are marked
    `bufferization.writable = true`, and may give one of them as a result.
    """
    apply_greedily(module, _preparation, fold=False, skim=True)
    constants = Constants(module)
    called = {op.callee for op in module.skim() if isinstance(op, Call)}
    for function in module.body:
        if isinstance(function, Func):
            may_write = write_arguments and function.symbol not in called
            writable = writable_arguments(function) if may_write else set()
            control.bufferize_function(function, constants, writable)
