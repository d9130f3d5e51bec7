"""Turns named products, convolutions and pools into generics, so that producers fuse into them."""

from contextlib import suppress
from itertools import compress

from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Contraction, generalize_in_place
from conversion.dialects.linalg_sliding import Sliding
from conversion.emit import Builder
from conversion.ir import Operation
from conversion.ir.redundancy import erase_unused
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal
from conversion.transforms.fusion.elementwise import fuse_among, is_elementwise
from conversion.transforms.fusion.expansion import expand_consumer, expand_producer


@register_pass("linalg-fuse-into-named-ops")
def fuse_into_named_ops(module: Module) -> None:
    """Makes a generic of each product, convolution and pool, and fuses its producers into it."""
    named = [op for op in module.skim() if isinstance(op, Contraction | Sliding) and op.results]
    is_product = [isinstance(op, Contraction) for op in named]
    generics = [_past_collapses(generalize_in_place(op)) for op in named]
    products = set(compress(generics, is_product))
    if generics:
        fuse_among(module.skim(), into=set(generics))
    if any(_widens(value.producer) for op in products for value in op.inputs):
        fuse_among(module.skim(), lambda op, _: _widens(op), repeats_work=True, into=products)
    for op in generics:
        _restore_axes(op)


def _widens(op: Operation | None) -> bool:
    """Whether the op cheaply widens its elements, as the dequantization of weights does."""
    if not isinstance(op, Generic) or not is_elementwise(op) or not op.inputs:
        return False
    [body], largest = (
        op.stored_regions,
        max(op.inputs, key=lambda x: (x.type.rank, abs(x.type.size))),
    )
    is_cheap = all(inner.name.startswith(("arith.", "linalg.")) for inner in body)
    return is_cheap and largest.type.width < op.result.type.width


def _past_collapses(op: Generic) -> Generic:
    """Folds the collapse between a widening producer and the op into the op's loops.

    Weights that are scaled in groups, or packed in pairs, come with such a collapse.
    """
    for position, value in enumerate(op.inputs):
        reshape = value.producer
        if not isinstance(reshape, tensor.CollapseShape) or not _widens(reshape.source.producer):
            continue
        if len(value.uses) == len(reshape.source.uses) == 1:
            with suppress(Refusal):
                [new] = expand_consumer(Builder.ahead_of(op), op, position, reshape)
                op.result.replace_with(new)
                erase_unused(op)
                while not isinstance(new.producer, Generic):
                    assert new.producer is not None
                    new = new.producer.operands[0]
                return _past_collapses(new.producer)
    return op


def _restore_axes(op: Generic) -> None:
    """Folds the expansion after the op into it, to restore axes that were merged for the name."""
    reshape = op.result.users[0] if len(op.result.uses) == 1 else None
    if isinstance(reshape, tensor.ExpandShape) and reshape.parent is op.parent:
        b = Builder.ahead_of(reshape if reshape.dynamic_sizes else op)
        with suppress(Refusal):
            reshape.result.replace_with(expand_producer(b, op, reshape))
            erase_unused(reshape)
