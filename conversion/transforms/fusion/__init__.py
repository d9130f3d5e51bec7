"""Merges structured ops with their neighbours, so that fewer tensors are ever stored.

Each family of fusions is a rule set in a module of its own. `passes` has those that the default
pipeline does not run.
"""

from conversion.dialects import shaped
from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.fusion.elementwise import fuse_producers
from conversion.transforms.fusion.through_reshapes import move_reshapes_aside
from conversion.transforms.generics import is_old_form, plain_form_rules


@register_pass("linalg-fuse-producers")
def fuse_without_repeats(module: Module) -> None:
    """Fuses producers into consumers, and moves a reshape only where that lets two ops fuse."""
    ops = module.walk()
    if any(is_old_form(op) for op in ops if op.regions):
        apply_greedily(module, plain_form_rules, fold=False)
    fuse_producers(module)
    if move_reshapes_aside([op for op in ops if isinstance(op, shaped.Reshape)]):
        fuse_producers(module)
