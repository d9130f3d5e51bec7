"""Rewrites of structured ops that leave less work, and the same values."""

from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_to
from conversion.rewrite.passes import register_pass
from conversion.transforms.simplify.constants import constant_candidates, constant_rules
from conversion.transforms.simplify.parts import gather_rules, part_candidates, slice_rules
from conversion.transforms.simplify.reshapes import reshape_candidates, reshape_rules
from conversion.transforms.simplify.writes import delay_updates


@register_pass("linalg-simplify")
def simplify(module: Module, *, into_gathers: bool = True) -> None:
    """Folds small constants, and computes only the part of a tensor that is read."""
    ops = module.skim()
    apply_to(constant_candidates(ops), constant_rules, len(ops))
    part_rules = slice_rules + gather_rules if into_gathers else slice_rules
    apply_to(part_candidates(ops), part_rules, len(ops))


@register_pass("linalg-avoid-copies")
def avoid_copies(module: Module) -> None:
    """Turns order-preserving copies into reshapes, and delays updates past reads of old values."""
    ops = module.skim()
    apply_to(reshape_candidates(ops), reshape_rules, len(ops))
    delay_updates(ops)
