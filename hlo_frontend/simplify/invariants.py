"""Hoists loop-invariant ops out of loops."""

from conversion.ir import Operation, Region, Value
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import ControlFlow, While
from hlo_frontend.dialect.elementwise import Elementwise, Function
from hlo_frontend.dialect.indexing import AnyGather
from hlo_frontend.dialect.movement import AnyIota, Constant, DynamicSlice, RealDynamicSlice, Slice
from hlo_frontend.dialect.random import Rng
from hlo_frontend.simplify.values import LAYOUT_OPS, is_plain

_NEVER_HOISTED = ControlFlow, CustomCall, Rng
"""Ops that are never hoisted: a loop that does not run must not hang, fail or draw a number."""

_READING_A_PART = AnyGather, DynamicSlice, RealDynamicSlice, Slice


def hoist_invariants(loop: While) -> None:
    assert loop.parent is not None
    _read_unchanged_from_outside(loop)
    for region in loop.regions:
        for op in _worth_hoisting(_invariants(region)):
            op.detach()
            loop.parent.insert(op, loop)


def _read_unchanged_from_outside(loop: While) -> None:
    end = loop.body.terminator
    for position, initial in enumerate(loop.initials):
        carried = loop.body.args[position], loop.condition.args[position]
        if end.operands[position] is carried[0] and all(x.type is initial.type for x in carried):
            for value in carried:
                value.replace_with(initial)
            end.set_operand(position, carried[0])


def _invariants(region: Region) -> list[Operation]:
    varying, found = set(region.args), []
    for op in region.body():
        if varying.isdisjoint(op.operands) and _may_move(op, varying):
            found.append(op)
        else:
            varying.update(op.results)
    return found


def _may_move(op: Operation, varying: set[Value]) -> bool:
    if not isinstance(op, HloOp) or op.has_effects or not is_plain(op):
        return False
    parts = op.skim()
    return not any(
        isinstance(x, _NEVER_HOISTED) or not varying.isdisjoint(x.operands) for x in parts
    )


def _worth_hoisting(invariants: list[Operation]) -> list[Operation]:
    """The invariants, less cheap ops whose result is larger than what they read.

    Such an op, a widening for one, is better fused than stored.
    """
    bytes_read: dict[Value, int] = {}
    for op in invariants:
        if _is_cheap(op) and op.result.type.is_static:
            read = sum(bytes_read.get(x, _byte_count(x)) for x in set(op.operands))
            if read < _byte_count(op.result):
                bytes_read[op.result] = read
    hoisted: dict[Operation, None] = {}
    for op in reversed(invariants):
        users = (user for result in op.results for user in result.users)
        if bytes_read.keys().isdisjoint(op.results) or any(
            isinstance(user, _READING_A_PART) or _is_within(user, hoisted) for user in users
        ):
            hoisted[op] = None
    return list(reversed(hoisted))


def _is_cheap(op: Operation) -> bool:
    if isinstance(op, Constant):
        return op.value.is_splat
    return isinstance(op, (*LAYOUT_OPS, AnyIota, Elementwise)) and not isinstance(op, Function)


def _is_within(op: Operation, ops: dict[Operation, None]) -> bool:
    return op in ops or any(outer in ops for outer in op.ancestors())


def _byte_count(value: Value) -> int:
    return value.type.size * value.type.element_bytes
