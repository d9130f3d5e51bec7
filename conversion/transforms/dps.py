"""Destination-passing style: each tensor computation writes into an explicit output."""

from conversion.dialects.builtin import Module
from conversion.dialects.common import Elementwise
from conversion.emit import Builder, Scalar
from conversion.ir import Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from typeconv import TensorType

dps_rules = RuleSet()


@dps_rules.rule(Elementwise)
def elementwise_to_generic(op: Elementwise, b: Builder) -> Value:
    require(isinstance(op.result.type, TensorType), "its result is not a ranked tensor")
    element = op.result.type.element

    def body(first: Scalar, *others: Scalar) -> Scalar:
        return first.apply(type(op), *others, type=element, attributes=op.attributes)

    return b.map(op.operands, element, body)


@register_pass("linalg-convert-to-dps")
def convert_to_dps(module: Module) -> None:
    """Gives each tensor computation an explicit destination."""
    apply_greedily(module, dps_rules, fold=False)
