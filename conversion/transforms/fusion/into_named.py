"""Gives up the names of products, convolutions and pools, for a compiler that reads maps."""

from contextlib import suppress

from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Contraction, generalize_in_place
from conversion.dialects.linalg_sliding import Sliding
from conversion.emit import Builder
from conversion.ir.redundancy import erase_unused
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal
from conversion.transforms.fusion.elementwise import fuse_producers
from conversion.transforms.fusion.expansion import expand_producer


@register_pass("linalg-fuse-into-named-ops")
def fuse_into_named_ops(module: Module) -> None:
    """Makes a generic of each product, convolution and pool, and fuses its producers into it."""
    named = [op for op in module.skim() if isinstance(op, Contraction | Sliding) and op.results]
    if named:
        fuse_producers(module, into={_with_own_axes(generalize_in_place(op)) for op in named})


def _with_own_axes(op: Generic) -> Generic:
    """Splits the axes again that were merged to fit the name."""
    reshape = op.result.users[0] if len(op.result.uses) == 1 else None
    if isinstance(reshape, tensor.ExpandShape) and reshape.parent is op.parent:
        b = Builder.ahead_of(reshape if reshape.dynamic_sizes else op)
        with suppress(Refusal):
            value = expand_producer(b, op, reshape)
            reshape.result.replace_with(value)
            erase_unused(reshape)
            return value.producer if isinstance(value.producer, Generic) else op
    return op
