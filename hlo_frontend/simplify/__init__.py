"""Rewrites from HLO to HLO that leave less work, and the same values."""

from conversion.dialects.builtin import Module
from conversion.rewrite.greedy import apply_to
from conversion.rewrite.passes import register_pass
from hlo_frontend.dialect.control import While
from hlo_frontend.simplify.identities import identity_candidates, identity_rules
from hlo_frontend.simplify.invariants import hoist_invariants
from hlo_frontend.simplify.layouts import layout_candidates, layout_rules
from hlo_frontend.simplify.updates import update_in_place


@register_pass("hlo-simplify")
def simplify(module: Module) -> None:
    """Folds identities and layout chains, hoists loop invariants, and adds slices in place."""
    ops = module.skim()
    apply_to(identity_candidates(ops), identity_rules, len(ops))
    apply_to(layout_candidates(ops), layout_rules, len(ops))
    inner_loops_first = [op for op in reversed(ops) if type(op) is While and op.parent]
    for loop in inner_loops_first:
        hoist_invariants(loop)
    if update_in_place(module.skim()):
        for loop in inner_loops_first:  # the updates may have added invariant checks
            if loop.parent is not None:
                hoist_invariants(loop)
