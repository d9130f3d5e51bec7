"""The pass that every module goes through before it is lowered."""

from collections.abc import Iterator

from conversion.dialects.builtin import Module
from conversion.ir import Value
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.transforms.inline import inline_calls
from hlo_frontend.normalize.one_device import one_device_rules
from hlo_frontend.normalize.quantized import quantized_rules
from hlo_frontend.normalize.rules import normal_rules, symbolic_rules
from hlo_frontend.normalize.signatures import clean_signatures
from hlo_frontend.normalize.tuples import flatten_tuples_in
from typeconv import QuantizedType


@register_pass("hlo-normalize")
def normalize(module: Module) -> None:
    """Inlines calls, flattens tuples, and rewrites each op that has a more general equal."""
    rules = normal_rules + one_device_rules
    if any(isinstance(x.type.element, QuantizedType) for x in _values_in(module)):
        rules += quantized_rules
    if module.attributes.get("jax.uses_shape_polymorphism"):
        rules += symbolic_rules
    apply_greedily(module, rules, fold=False)
    inline_calls(module)
    flatten_tuples_in(module)
    eliminate_dead_code(module.body)
    clean_signatures(module)


def _values_in(module: Module) -> Iterator[Value]:
    for op in module.walk():
        yield from op.regions[0].args if op.isolated else op.results
