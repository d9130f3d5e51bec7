"""Finds the tensors that hold no -0, which are the ones that adding 0 leaves as they are."""

from collections.abc import Sequence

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


class Zeros:
    """A tensor without -0 is *clean*. A sum is clean if either term is."""

    def __init__(self, ops: Sequence[Operation]) -> None:
        """`ops` are in the order of the text."""
        self._needs: dict[Value, Value | None] = {}  # clean if that carry of a loop is, or always
        self._loops: dict[Value, While] = {}
        self._flags: dict[Value, Value] = {}
        for op in ops:
            if isinstance(op, While):
                self._loops.update(dict.fromkeys(op.body.args, op))
                self._needs.update({carry: carry for carry in op.body.args})
            elif op.is_terminator and isinstance(loop := op.parent_op, While):
                for carry, initial, result in zip(
                    loop.body.args, loop.initials, loop.results, strict=True
                ):
                    if op.parent is loop.body and self._stays_clean(carry):
                        self.carry_over(initial, result)
            elif len(op.results) == 1:
                self._visit(op)

    def _visit(self, op: Operation) -> None:
        if self._is_always_clean(op.result) or (isinstance(op, Add) and _are_apart(*op.operands)):
            self._needs[op.result] = None
        elif isinstance(op, Add):
            self.carry_over(min(op.operands, key=self._distance), op.result)
        elif isinstance(op, LAYOUT_OPS) or self._writes_no_negative_zero(op):
            self.carry_over(op.operands[0], op.result)

    def _is_always_clean(self, value: Value) -> bool:
        if isinstance(value.type.element, IntegerType) or is_zero(value):
            return True
        number = uniform(value)
        return isinstance(number, float) and number != 0

    def _writes_no_negative_zero(self, op: Operation) -> bool:
        if isinstance(op, Scatter):
            sets = op.body.yielded == op.body.args[1:]
            return applied_op(op.body) is Add or (sets and self._distance(op.updates[0]) == 0)
        return isinstance(op, DynamicUpdateSlice) and self._distance(op.update) == 0

    def _distance(self, value: Value) -> int:
        """0 if it is always clean, 1 if a loop decides, and 2 if nothing is known."""
        return 2 if value not in self._needs else int(self._needs[value] is not None)

    def carry_over(self, old: Value, new: Value) -> None:
        if old in self._needs:
            self._needs[new] = self._needs[old]

    def _stays_clean(self, carry: Value) -> bool:
        body = self._loops[carry].body
        given = body.yielded[body.args.index(carry)]
        return given in self._needs and self._needs[given] in (None, carry)

    def is_clean(self, value: Value) -> bool:
        if isinstance(value.type.element, IntegerType):
            return True
        if (carry := self._needs.get(value)) is None:
            return value in self._needs
        loop = self._loops[carry]
        return self._stays_clean(carry) and self.is_clean(
            loop.initials[loop.body.args.index(carry)]
        )

    def doubt(self, value: Value) -> Value | None:
        """A flag that is set while the value may hold a -0, if its loop can keep one."""
        carry = self._needs.get(value)
        if carry is None or not self._stays_clean(carry):
            return None
        if not (isinstance(carry.type.element, FloatType) and carry.type.is_static):
            return None
        if carry not in self._flags:
            self._flags[carry] = _watch(self._loops[carry], carry)
        return self._flags[carry]


def _are_apart(*terms: Value) -> bool:
    """Whether each is padded with zeros wherever the other is not."""
    first, second = (term.producer for term in terms)
    if not (isinstance(first, Pad) and isinstance(second, Pad) and terms[0].type.is_static):
        return False
    edges = zip(terms[0].type.shape, first.low, first.high, second.low, second.high, strict=True)
    is_apart = any(max(a + d, c + b) >= size for size, a, b, c, d in edges)
    return is_apart and is_zero(first.filler) and is_zero(second.filler)


def _watch(loop: While, carry: Value) -> Value:
    """Each turn looks for a -0 in the carry, until one finds none."""
    type, end = scalar_tensor(I1), loop.body.terminator
    loop.set_operands([*loop.initials, filled(Builder.ahead_of(loop), 1, type)])
    loop.results.append(Value(type, loop))
    for region in loop.regions:
        region.args.append(Value(type))
    b, before = Builder.ahead_of(loop.body.first or end), loop.body.args[-1]
    flag = either(b, before, lambda: anywhere(b, carry, "EQ", -0.0, "TOTALORDER"), lambda: before)
    end.set_operands([*end.operands, flag])
    return flag
