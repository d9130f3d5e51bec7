"""Finds the tensors that hold no -0, which are the ones that adding 0 leaves as they are."""

from collections.abc import Iterable

from conversion.emit import Builder
from conversion.ir import Operation, Value
from hlo_frontend.dialect.base import scalar_tensor
from hlo_frontend.dialect.control import While
from hlo_frontend.dialect.elementwise import Add
from hlo_frontend.dialect.indexing import Scatter
from hlo_frontend.dialect.movement import DynamicUpdateSlice, Pad
from hlo_frontend.dialect.reduction import applied_op
from hlo_frontend.simplify.values import LAYOUT_OPS, anywhere, either, filled, is_zero, uniform
from typeconv import I1, FloatType, IntegerType

_DEEPEST = 100
"""How far back a value is followed."""


class Zeros:
    """A tensor without -0 is *clean*. A sum is clean if either term is."""

    def __init__(self, loops: Iterable[While]) -> None:
        self._loops = {carry: loop for loop in loops for carry in loop.body.args}
        self._answers: dict[Value, Value | bool] = {carry: carry for carry in self._loops}
        self._flags: dict[Value, Value] = {}

    def _answer(self, value: Value, depth: int = 0) -> Value | bool:
        """Whether the value is clean, or else the loop-carried value on which that depends."""
        if value not in self._answers:
            self._answers[value] = depth < _DEEPEST and self._work_out(value, depth + 1)
        return self._answers[value]

    def _work_out(self, value: Value, depth: int) -> Value | bool:
        op, number = value.producer, uniform(value)
        if isinstance(value.type.element, IntegerType) or is_zero(value):
            return True
        if isinstance(number, float):
            return number != 0
        if isinstance(op, Add):
            answers = [self._answer(term, depth) for term in op.operands]
            return True in answers or _are_apart(*op.operands) or answers[0] or answers[1]
        if isinstance(op, While):
            position = op.results.index(value)
            stays_clean = self._stays_clean(op.body.args[position], depth)
            return stays_clean and self._answer(op.initials[position], depth)
        keeps = op and (isinstance(op, LAYOUT_OPS) or self._writes_no_negative_zero(op, depth))
        return op is not None and bool(keeps) and self._answer(op.operands[0], depth)

    def _writes_no_negative_zero(self, op: Operation, depth: int) -> bool:
        if isinstance(op, Scatter) and len(op.results) == 1:
            sets = op.body.yielded == op.body.args[1:]
            return applied_op(op.body) is Add or (
                sets and self._answer(op.updates[0], depth) is True
            )
        return isinstance(op, DynamicUpdateSlice) and self._answer(op.update, depth) is True

    def carry_over(self, old: Value, new: Value) -> None:
        self._answers[new] = self._answer(old)

    def _stays_clean(self, carry: Value, depth: int = 0) -> bool:
        body = self._loops[carry].body
        return self._answer(body.yielded[body.args.index(carry)], depth) in (True, carry)

    def is_clean(self, value: Value) -> bool:
        if isinstance(carry := self._answer(value), bool):
            return carry
        loop = self._loops[carry]
        initial = loop.initials[loop.body.args.index(carry)]
        return isinstance(value.type.element, IntegerType) or (
            self._stays_clean(carry) and self.is_clean(initial)
        )

    def doubt(self, value: Value) -> Value | None:
        """A run-time flag that is set while the value may hold a -0.

        It is None if no loop can carry such a flag.
        """
        carry = self._answer(value)
        if isinstance(carry, bool) or not self._stays_clean(carry):
            return None
        if not (isinstance(carry.type.element, FloatType) and carry.type.is_static):
            return None
        if carry not in self._flags:
            self._flags[carry] = _add_negative_zero_flag(self._loops[carry], carry)
        return self._flags[carry]


def _are_apart(*terms: Value) -> bool:
    """Whether each is padded with zeros wherever the other is not."""
    first, second = (term.producer for term in terms)
    if not (isinstance(first, Pad) and isinstance(second, Pad) and terms[0].type.is_static):
        return False
    edges = zip(terms[0].type.shape, first.low, first.high, second.low, second.high, strict=True)
    is_apart = any(max(a + d, c + b) >= size for size, a, b, c, d in edges)
    return is_apart and is_zero(first.filler) and is_zero(second.filler)


def _add_negative_zero_flag(loop: While, carry: Value) -> Value:
    """Adds a flag to the loop that says whether the carried value may hold a -0.

    Each iteration searches for one, until a search finds none.
    """
    type, end = scalar_tensor(I1), loop.body.terminator
    loop.set_operands([*loop.initials, filled(Builder.ahead_of(loop), 1, type)])
    loop.results.append(Value(type, loop))
    for region in loop.regions:
        region.args.append(Value(type))
    b, before = Builder.ahead_of(loop.body.first or end), loop.body.args[-1]
    flag = either(b, before, lambda: anywhere(b, carry, "EQ", -0.0, "TOTALORDER"), lambda: before)
    end.set_operands([*end.operands, flag])
    return flag
