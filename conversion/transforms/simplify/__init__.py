"""Rewrites of structured ops that leave less work, and the same values."""

from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.simplify.constants import constant_rules
from conversion.transforms.simplify.parts import gather_rules, slice_rules
from conversion.transforms.simplify.reshapes import reshape_rules


@register_pass("linalg-simplify")
def simplify(module: Module, *, into_gathers: bool = True) -> None:
    """Folds small constants, and computes only the part of a tensor that is read."""
    rules = constant_rules + slice_rules
    apply_greedily(module, rules + gather_rules if into_gathers else rules, fold=False, skim=True)


@register_pass("linalg-copies-to-reshapes")
def copies_to_reshapes(module: Module) -> None:
    """Makes a reshape of each copy that keeps its elements in order, and shortens their chains."""
    apply_greedily(module, reshape_rules, fold=False, skim=True)
