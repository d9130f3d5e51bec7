"""Writes padding as `tensor.pad`, which a backend can fold into the op that reads it."""

from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.emit.tensors import dynamic, static
from conversion.ir import Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet, require
from typeconv import INDEX

raising_rules = RuleSet()


@raising_rules.rule(tensor.InsertSlice)
def insertion_to_pad(op: tensor.InsertSlice, b: Builder) -> Value:
    type, filler = op.result.type, b.splat_value(op.destination)
    if filler is None:
        raise Refusal("its destination is not filled with one value")
    require(op.source.type.rank == type.rank > 0, "it adds an axis")
    require(set(op.static_strides) == {1}, "it leaves gaps")
    low = b.dims(op.offsets)
    edges = zip(b.shape(op.destination), low, b.dims(op.sizes), strict=True)
    high = [whole - before - size for whole, before, size in edges]
    body = Region([INDEX] * type.rank)
    body.insert(tensor.Yield([filler.value], location=op.location))
    counts = 1, len(dynamic(low)), len(dynamic(high))
    attributes = {"static_low": static(low), "static_high": static(high), SEGMENTS: counts}
    operands = [op.source, *dynamic(low), *dynamic(high)]
    return b.create(tensor.Pad, operands, [type], attributes, [body]).result


@register_pass("tensor-raise-pads")
def raise_pads(module: Module) -> None:
    """Makes a `tensor.pad` of each slice that is inserted into a filled tensor."""
    apply_greedily(module, raising_rules, fold=False, skim=True)
