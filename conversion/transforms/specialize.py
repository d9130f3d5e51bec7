"""From generics to the named ops that mean the same, and back."""

from collections.abc import Hashable, Sequence
from functools import cache
from itertools import permutations

from conversion.dialects import arith, complex, linalg_library, linalg_sliding
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic, Structured
from conversion.dialects.linalg_named import Contract, MatrixProduct, Named, in_output_order
from conversion.emit import Builder
from conversion.ir import AffineMap, Region, Value, VerificationError
from conversion.ir.core import OP_CLASSES
from conversion.ir.fields import SEGMENTS
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import Refusal, RuleSet, require
from conversion.transforms.generics import plain_form_rules, with_loops

specialization_rules = RuleSet()
generalization_rules = RuleSet()

DIALECTS = linalg_library, linalg_sliding
"""Importing these defines their named ops."""

_COMMUTATIVE = complex.Add, complex.Mul
_LONGEST_NAMED_BODY = 4


@specialization_rules.rule(Generic)
def specialize(op: Generic, b: Builder) -> Sequence[Value]:
    """Replaces a generic by the equal named op.

    A named op has no place for fast-math flags, so a body that has some stays generic.
    """
    require(len(op.outputs) == 1, "it has several outputs")
    require(op.library_call is None, "it names a library call")
    require(len(op.body.body()) <= _LONGEST_NAMED_BODY, "its body is longer than any named op's")
    require(not any(inner.has_effects for inner in op.body.body()), "its body has effects")
    reads_unsigned = any(isinstance(x, arith.ExtUI | arith.UIToFP) for x in op.body)
    for kind in _named_ops(len(op.inputs)):
        unsigned = reads_unsigned and issubclass(kind, MatrixProduct | Contract)
        for order in permutations(range(len(op.inputs))):
            if (named := _as_named(op, kind, [*order, len(order)], unsigned)) is not None:
                named.set_operands(op.operands[position] for position in [*order, len(order)])
                return b.insert(named).results
    raise Refusal("no named op has its body and its maps")


@cache
def _named_ops(input_count: int) -> list[type[Named]]:
    kinds = (
        x for x in OP_CLASSES.values() if issubclass(x, Named) and x.input_count == input_count
    )
    return sorted(kinds, key=lambda kind: kind is Contract)  # the most general comes last


def _as_named(op: Generic, kind: type[Named], order: Sequence[int], unsigned: bool) -> Named | None:
    """The named op, on stand-ins for the operands in this order, if it equals the generic."""
    stand_ins = [Value(op.operands[position].type) for position in order]
    elements = tuple(value.type.element for value in stand_ins)
    maps = [op.maps[position] for position in order]
    if kind.input_count == 1 and len(set(elements)) > 1:
        return None  # a cast is clearer as a generic than as a copy
    try:
        body = kind.body_for(elements, unsigned=unsigned)
        if _formula(body, body.args) != _formula(op.body, [op.body.args[i] for i in order]):
            return None
        attributes = {**kind.attributes_for(maps), SEGMENTS: op.operand_counts}
        attributes |= {"cast": "cast_unsigned"} if unsigned else {}
        named = kind(stand_ins, op.result_types, attributes, [body], op.location)
        named.verify()
    except (ValueError, VerificationError):
        return None
    is_fill = kind.name == "linalg.fill"
    if is_fill != (stand_ins[0].type is elements[0]):
        return None
    return named if _loops(named, named.maps) == _loops(op, maps) else None


def _formula(body: Region, arguments: Sequence[Value]) -> Hashable:
    """A key that is equal for bodies that compute the same by the same ops."""

    def of(value: Value) -> Hashable:
        op = value.producer
        if op is None or op.parent is not body or op.regions:
            return arguments.index(value) if value in arguments else value
        operands = [of(operand) for operand in op.operands]
        commutes = isinstance(op, _COMMUTATIVE) or getattr(op, "commutative", False)
        flags = frozenset(item for item in op.attributes.items() if item[1] != "none")
        return type(op), value.type, flags, frozenset(operands) if commutes else tuple(operands)

    return of(body.yielded[0])


def _loops(op: Structured, maps: Sequence[AffineMap]) -> Hashable:
    """A key that is equal for nests that differ only in the order of their loops."""
    ordered = in_output_order(maps)
    kinds = {
        new: op.iterators[old]
        for before, after in zip(maps, ordered, strict=True)
        for old, new in zip(before.dims, after.dims, strict=True)
        if old is not None
    }
    return ordered, frozenset(kinds.items())


@generalization_rules.rule(Structured)
def generalize(op: Structured, b: Builder) -> Sequence[Value]:
    require(not isinstance(op, Generic), "it is a generic already")
    return with_loops(b, op, op.operands, op.maps, op.reductions).results


@register_pass("linalg-specialize-generic-ops")
def specialize_generic_ops(module: Module) -> None:
    """Replaces each generic by the named op that means the same, where there is one."""
    apply_greedily(module, specialization_rules + plain_form_rules, fold=False)


@register_pass("linalg-generalize-named-ops")
def generalize_named_ops(module: Module) -> None:
    """Replaces each named op, and each older form of a generic, by a plain `linalg.generic`."""
    apply_greedily(module, generalization_rules + plain_form_rules, fold=False)
