"""From tensors to memrefs: in place where that is safe, and freed after the last use.

A function never writes its arguments, and its caller owns its results.
"""

from conversion.dialects.bufferization import MaterializeInDestination
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.dialects.linalg_named import Copy
from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.bufferize import control, data
from conversion.transforms.bufferize.scope import Constants
from conversion.transforms.dps import computation_rules
from conversion.transforms.generics import plain_form_rules

RULE_MODULES = control, data
"""Importing one adds its rules."""


_preparation = computation_rules + plain_form_rules


@_preparation.rule(MaterializeInDestination)
def materialize_by_copy(op: MaterializeInDestination, b: Builder) -> Value:
    return b.named(Copy, [op.source], op.destination)


@register_pass("bufferize")
def bufferize(module: Module) -> None:
    """Replaces tensors by memrefs."""
    apply_greedily(module, _preparation, fold=False)
    constants = Constants(module)
    for function in module.body:
        if isinstance(function, Func):
            control.bufferize_function(function, constants)
