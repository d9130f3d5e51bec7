"""Rewrites of structured ops that leave less work, and the same values."""

from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.simplify.constants import constant_rules
from conversion.transforms.simplify.parts import gather_rules, slice_rules
from conversion.transforms.simplify.reshapes import reshape_rules
from conversion.transforms.simplify.writes import delay_updates


@register_pass("linalg-simplify")
def simplify(module: Module, *, into_gathers: bool = True) -> None:
    """Folds small constants, and computes only the part of a tensor that is read."""
    rules = constant_rules + slice_rules
    apply_greedily(module, rules + gather_rules if into_gathers else rules, fold=False, skim=True)


@register_pass("linalg-avoid-copies")
def avoid_copies(module: Module) -> None:
    """Reshapes where a copy keeps its elements in order, and reads a tensor before updating it."""
    apply_greedily(module, reshape_rules, fold=False, skim=True)
    delay_updates(module.skim())
