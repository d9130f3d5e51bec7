"""Ops that give one of their operands, bit for bit."""

from collections.abc import Sequence
from math import inf

from conversion.emit import Builder
from conversion.ir import Number, Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.simplify.values import LAYOUT_OPS, is_plain, uniform
from typeconv import I1, FloatType, IntegerType, Type
from typeconv.caching import recent

identity_rules = RuleSet()

_COMMUTATIVE = hlo.Add, hlo.Multiply, hlo.Maximum, hlo.Minimum, hlo.And, hlo.Or, hlo.Xor
_SHIFTS = hlo.ShiftLeft, hlo.ShiftRightArithmetic, hlo.ShiftRightLogical


@recent
def _neutrals(element: Type) -> dict[type[hlo.Binary], Number]:
    """The exact neutral element of each op.

    For a float sum it is -0, as adding 0 would lose the sign of -0. Complex numbers have none: a
    complex 1 makes NaN of an infinity.
    """
    if isinstance(element, FloatType):
        ends = {hlo.Maximum: -inf, hlo.Minimum: inf}
        return {hlo.Add: -0.0, hlo.Subtract: 0.0, hlo.Multiply: 1.0, hlo.Divide: 1.0, **ends}
    if not isinstance(element, IntegerType) or element is I1:
        return {}
    ends = {hlo.Maximum: element.min, hlo.Minimum: element.max, hlo.And: element.wrap(-1)}
    zeros = dict.fromkeys((hlo.Add, hlo.Subtract, hlo.Or, hlo.Xor, *_SHIFTS), 0)
    return {hlo.Multiply: 1, hlo.Divide: 1, **ends, **zeros}


def identity_candidates(ops: Sequence[Operation]) -> list[Operation]:
    """The ops that may be identities: conversions to the same type, and users of constants.

    Following the constants is quicker than trying every op.
    """
    found: list[Operation] = [
        op for op in ops if type(op) is hlo.Convert and op.operands[0].type is op.result.type
    ]
    constants = (op for op in ops if type(op) is Constant and op.value.is_splat)
    values = [op.result for op in constants if _may_be_neutral(op.result)]
    for value in values:
        for user, position in value.uses:
            if not isinstance(user, LAYOUT_OPS):
                found.append(user)
            elif position == 0:
                values.append(user.result)
    return found


def _may_be_neutral(value: Value) -> bool:
    element = value.type.element
    return element is I1 or uniform(value) in _neutrals(element).values()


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
    holds = uniform(op.condition)
    require(holds is not None, "its condition is not one constant")
    return _in_place_of(op, op.on_true if holds else op.on_false)


@identity_rules.rule(hlo.Convert)
def drop_idle_conversion(op: hlo.Convert, b: Builder) -> Value:
    return _in_place_of(op, op.operands[0])


def _in_place_of(op: hlo.Elementwise, value: Value) -> Value:
    require(value.type is op.result.type and is_plain(op), "it changes or checks a type")
    return value
