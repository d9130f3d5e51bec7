"""Removes the run-time checks that cannot fail."""

from conversion.dialects import cf, tensor
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.emit.tensors import product
from conversion.interfaces import shaped
from conversion.interfaces.constants import integer_constant
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import Value
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet
from conversion.transforms.assertions.prover import Prover
from typeconv import TensorType

size_rules = RuleSet()

_TELLS_SIZES = (
    shaped.Allocation, shaped.Expand, shaped.Slice, DestinationStyle,
    tensor.InsertSlice, tensor.Insert,
)  # fmt: skip


@register_pass("remove-proven-asserts")
def remove_proven_asserts(module: Module) -> None:
    """Removes each `cf.assert` that earlier asserts and the definitions of sizes imply."""
    if cf.Assert in map(type, module.skim()):
        apply_greedily(module, size_rules, fold=False)
        for assertion in list(Prover().proven_in(module.body)):
            assertion.erase()
        eliminate_dead_code(module.body)


@size_rules.rule(tensor.Dim)
def size_at_its_origin(op: tensor.Dim, b: Builder) -> Value:
    source, axis = op.operands[0], integer_constant(op.operands[1])
    producer = source.producer
    if axis is not None and isinstance(source.type, TensorType) and 0 <= axis < source.type.rank:
        if isinstance(producer, tensor.Cast) and isinstance(producer.source.type, TensorType):
            return b.index(b.dim(producer.source, axis))
        if isinstance(producer, shaped.Collapse):
            return b.index(product(b.dim(producer.source, i) for i in producer.groups[axis]))
        if isinstance(producer, _TELLS_SIZES):
            return b.index(b.dim(source, axis))
    raise Refusal("its source does not tell where the size comes from")
