"""The fusion passes that MLIR has, or had."""

from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.canonicalize import tensor_rules
from conversion.transforms.fusion import fuse_without_repeats
from conversion.transforms.fusion.constants import transposed_constant_rules
from conversion.transforms.fusion.elementwise import fuse_producers
from conversion.transforms.fusion.expansion import expansion_rules
from conversion.transforms.fusion.linearization import linearization_rules
from conversion.transforms.fusion.outputs import output_rules
from conversion.transforms.fusion.pushing import push_rules
from conversion.transforms.fusion.reshapes import (
    any_reshape,
    only_unit_dim_reshape,
    skip_unit_dim_reshape,
)
from conversion.transforms.generics import plain_form_rules

_MOST_ROUNDS = 10


@register_pass("linalg-fuse-elementwise-ops")
def fuse_elementwise_ops(
    module: Module, *, allow_folding_unit_dim_reshapes: bool = False, repeat_work: bool = False
) -> None:
    """Fuses producers, constants and reshapes into generics, unless that would repeat work."""
    control = any_reshape if allow_folding_unit_dim_reshapes else skip_unit_dim_reshape
    tidying = tensor_rules + transposed_constant_rules() + output_rules + plain_form_rules
    apply_greedily(module, tidying)
    for _ in range(_MOST_ROUNDS):
        fuse_without_repeats(module)
        if repeat_work:
            fuse_producers(module, repeats_work=True)
        if not apply_greedily(module, expansion_rules(control) + tidying):
            break


@register_pass("linalg-fold-reshape-ops-by-linearization")
def fold_reshapes_by_linearization(
    module: Module, *, allow_folding_unit_dim_reshapes: bool = False, unit_dims_only: bool = False
) -> None:
    """Folds reshapes into the indexing maps of the generics next to them."""
    control = any_reshape if allow_folding_unit_dim_reshapes else skip_unit_dim_reshape
    rules = linearization_rules(only_unit_dim_reshape if unit_dims_only else control)
    apply_greedily(module, rules + plain_form_rules)


@register_pass("linalg-push-reshape")
def push_reshapes(module: Module) -> None:
    """Moves expanding reshapes below the elementwise ops that read them."""
    apply_greedily(module, push_rules + plain_form_rules)
