"""Destination-passing style: each tensor computation writes into an explicit output."""

import itertools
from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_named import Copy, Fill
from conversion.emit import Builder, Dim, Scalar
from conversion.interfaces.constants import scalar_constant
from conversion.interfaces.elementwise import Elementwise, Paired
from conversion.interfaces.shaped import mix
from conversion.ir import AffineMap, Operation, Value
from conversion.rewrite.greedy import apply_greedily, apply_once
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from typeconv import DYNAMIC, TensorType, Type

computation_rules = RuleSet()
"""The rules for all ops but `tensor.from_elements`, through which passes see shapes and scalars."""


@computation_rules.rule(Elementwise, Paired)
def elementwise_to_generic(op: Operation, b: Builder) -> Sequence[Value]:
    types = op.result_types
    require(isinstance(types[0], TensorType), "its result is not a ranked tensor")

    def body(*arguments: Scalar) -> list[Scalar]:
        inputs = [x.value for x in arguments[: len(op.operands)]]
        inner = b.create(type(op), inputs, [x.element for x in types], op.attributes)
        return list(map(b.scalar, inner.results))

    outputs = [destination(b, type, b.shape(op.operands[-1])) for type in types]
    identity, constant = AffineMap.identity(types[0].rank), AffineMap(types[0].rank, ())
    maps = [identity if value.type.rank else constant for value in (*op.operands, *outputs)]
    return b.generic(op.operands, outputs, maps, body)


@computation_rules.rule(tensor.Splat)
def splat_to_fill(op: tensor.Splat, b: Builder) -> Value:
    shape = b.dims(mix(op.result.type.shape, op.dynamic_sizes))
    return b.named(Fill, [op.value], destination(b, op.result.type, shape))


@computation_rules.rule(tensor.Generate)
def generate_to_generic(op: tensor.Generate, b: Builder) -> Value:
    shape = b.dims(mix(op.result.type.shape, op.dynamic_sizes))
    return _tabulated(b, op, destination(b, op.result.type, shape))


@computation_rules.rule(tensor.Pad)
def pad_to_insertion(op: tensor.Pad, b: Builder) -> Value:
    low, sizes = b.dims(op.low), b.shape(op.source)
    shape = [sum(parts) for parts in zip(low, sizes, b.dims(op.high), strict=True)]
    padded = destination(b, op.result.type, shape)
    if not any(op.static_low + op.static_high):
        return b.named(Copy, [op.source], padded)
    [filler] = op.body.yielded
    if (constant := scalar_constant(filler)) is not None:
        filled = b.named(Fill, [b.materialize(constant)], padded)
    elif filler in op.body.captures():
        filled = b.named(Fill, [filler], padded)
    else:
        filled = _tabulated(b, op, padded)
    return b.insert_slice(op.source, filled, low)


def destination(b: Builder, type: Type, shape: Sequence[Dim]) -> Value:
    """An empty tensor of exactly `type`, even where `shape` knows more of its sizes."""
    sizes = [b.index(size) for size, own in zip(shape, type.shape, strict=True) if own == DYNAMIC]
    return b.emit(tensor.Empty, sizes, type) if sizes else b.pooled(type, tensor.Empty, type)


def _tabulated(b: Builder, op: tensor.Tabulating, output: Value) -> Value:
    rank = output.type.rank

    def body(_: Scalar) -> list[Scalar]:
        return b.inline(op.body, [b.loop_index(loop) for loop in range(rank)])

    return b.generic([], [output], [AffineMap.identity(rank)], body)[0]


dps_rules = RuleSet() + computation_rules


@dps_rules.rule(tensor.FromElements)
def elements_to_insertions(op: tensor.FromElements, b: Builder) -> Value:
    type = op.result.type
    result = destination(b, type, type.shape)
    for element, place in zip(op.elements, itertools.product(*map(range, type.shape)), strict=True):
        result = b.store(b.scalar(element), result, place)
    return result


def to_dps(op: Operation) -> Operation:
    """Rewrites one op, and gives the op that replaces it. Raises Refusal if no rule applies."""
    new = apply_once(op, dps_rules)[0].producer
    assert new is not None
    return new


@register_pass("linalg-convert-to-dps")
def convert_to_dps(
    module: Module, *, keep_from_elements: bool = False, keep_pad: bool = False
) -> None:
    """Gives each tensor computation an explicit destination."""
    rules = computation_rules if keep_from_elements else dps_rules
    if keep_pad:
        rules = RuleSet(rule for rule in rules if rule.root is not tensor.Pad)
    apply_greedily(module, rules, fold=False, skim=True)
