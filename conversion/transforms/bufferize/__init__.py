"""From tensors to memrefs: in place where that is safe, and freed after the last use.

A function never writes its arguments, and its caller owns its results.
"""

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.rewrite.passes import register_pass
from conversion.transforms.bufferize import control, data
from conversion.transforms.bufferize.scope import Constants

RULE_MODULES = control, data
"""Importing one adds its rules."""


@register_pass("bufferize")
def bufferize(module: Module) -> None:
    """Replaces tensors by memrefs. Elementwise ops on tensors must be in DPS already."""
    constants = Constants(module)
    for function in module.body:
        if isinstance(function, Func):
            control.bufferize_function(function, constants)
