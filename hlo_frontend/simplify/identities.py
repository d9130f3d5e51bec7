"""Ops that give one of their operands, bit for bit."""

from math import inf

from conversion.emit import Builder
from conversion.ir import Number, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.simplify.values import is_plain, uniform
from typeconv import I1, FloatType, IntegerType, Type
from typeconv.caching import recent

identity_rules = RuleSet()

_COMMUTATIVE = hlo.Add, hlo.Multiply, hlo.Maximum, hlo.Minimum, hlo.And, hlo.Or, hlo.Xor
_SHIFTS = hlo.ShiftLeft, hlo.ShiftRightArithmetic, hlo.ShiftRightLogical


@recent
def _neutrals(element: Type) -> dict[type[hlo.Binary], Number]:
    """Adding 0 would lose the sign of -0, and a complex 1 makes NaN of an infinity."""
    if isinstance(element, FloatType):
        ends = {hlo.Maximum: -inf, hlo.Minimum: inf}
        return {hlo.Add: -0.0, hlo.Subtract: 0.0, hlo.Multiply: 1.0, hlo.Divide: 1.0, **ends}
    if not isinstance(element, IntegerType) or element is I1:
        return {}
    ends = {hlo.Maximum: element.min, hlo.Minimum: element.max, hlo.And: element.wrap(-1)}
    zeros = dict.fromkeys((hlo.Add, hlo.Subtract, hlo.Or, hlo.Xor, *_SHIFTS), 0)
    return {hlo.Multiply: 1, hlo.Divide: 1, **ends, **zeros}


@identity_rules.rule(*_COMMUTATIVE, *_SHIFTS, hlo.Subtract, hlo.Divide)
def drop_neutral_operand(op: hlo.Binary, b: Builder) -> Value:
    for kept, other in (op.operands, op.operands[::-1])[: 1 + isinstance(op, _COMMUTATIVE)]:
        if (number := uniform(other)) is not None:
            neutral = _neutrals(kept.type.element).get(type(op))
            if repr(number) == repr(neutral):
                return _in_place_of(op, kept)
    raise Refusal("no operand is its neutral element")


@identity_rules.rule(hlo.Select)
def drop_decided_selection(op: hlo.Select, b: Builder) -> Value:
    holds = op.on_true is op.on_false or uniform(op.condition)
    require(holds is not None, "its condition is not one constant")
    return _in_place_of(op, op.on_true if holds else op.on_false)


@identity_rules.rule(hlo.Convert)
def drop_idle_conversion(op: hlo.Convert, b: Builder) -> Value:
    return _in_place_of(op, op.operands[0])


def _in_place_of(op: hlo.Elementwise, value: Value) -> Value:
    require(value.type is op.result.type and is_plain(op), "it changes or checks a type")
    return value
