"""Merges structured ops with their neighbours, so that fewer tensors are ever stored.

Each family of fusions is a rule set in a module of its own. `passes` has those that the default
pipeline does not run.
"""

from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import IndexedGeneric
from conversion.rewrite.greedy import apply_once
from conversion.rewrite.passes import register_pass
from conversion.transforms.fusion.elementwise import fuse_among
from conversion.transforms.fusion.through_reshapes import move_reshapes_aside
from conversion.transforms.generics import is_old_form, plain_form_rules

_RESHAPES = tensor.CollapseShape, tensor.ExpandShape


@register_pass("linalg-fuse-producers")
def fuse_without_repeats(module: Module) -> None:
    """Fuses producers into consumers, and moves a reshape only where that lets two ops fuse."""
    ops = module.skim()
    old = [
        x for x in ops if (type(x) is IndexedGeneric or "fun" in x.attributes) and is_old_form(x)
    ]
    for op in reversed(old):  # inner ops first, as replacing an op copies what it holds
        apply_once(op, plain_form_rules)
    ops = module.skim() if old else ops
    reshapes = [op for op in ops if type(op) in _RESHAPES]
    fuse_among(ops)
    if move_reshapes_aside(reshapes):
        fuse_among(module.skim())
