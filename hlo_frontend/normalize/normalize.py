"""The pass that every module goes through before it is lowered."""

from conversion.dialects.builtin import Module
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.inline import inline_calls
from hlo_frontend.normalize.rules import normal_rules
from hlo_frontend.normalize.signatures import clean_signatures
from hlo_frontend.normalize.tuples import flatten_tuples_in


@register_pass("hlo-normalize")
def normalize(module: Module) -> None:
    """Inlines calls, flattens tuples, and rewrites each op that has a more general equal."""
    apply_greedily(module, normal_rules, fold=False)
    inline_calls(module)
    flatten_tuples_in(module)
    eliminate_dead_code(module.body)
    clean_signatures(module)
