"""Merges structured ops with their neighbours, so that fewer tensors are ever stored."""

from conversion.dialects.builtin import Module
from conversion.rewrite.passes import register_pass
from conversion.transforms.fusion.elementwise import fuse_producers


@register_pass("linalg-fuse-elementwise-ops")
def fuse_elementwise_ops(module: Module) -> None:
    """Moves elementwise producers into their consumers, unless that would repeat their work."""
    fuse_producers(module)
