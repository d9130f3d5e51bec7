"""Passes the scalars of loops and branches as 64 bits.

At a jump, IREE's VM orders its register moves as if each value took one register. A buffer's offset
takes two, so a narrower value may overwrite half of it.
"""

from collections.abc import Sequence

from conversion.dialects import scf
from conversion.emit import Builder
from conversion.emit.functions import bits_of
from conversion.ir import Operation, Region, Value
from typeconv import F32, I1, I8, I16, I32, I64

_NARROW = I1, I8, I16, I32, F32


def widen_carries(region: Region) -> None:
    for op in list(region):
        if isinstance(op, scf.If | scf.For | scf.While):
            _widen(op)
            for inner in op.regions:
                widen_carries(inner)


def _widen(op: scf.If | scf.For | scf.While) -> None:
    if not isinstance(op, scf.If):
        _send(op, op.initials)
    for region in filter(None, op.regions):
        end = region.terminator
        _send(end, end.values if isinstance(end, scf.Condition) else end.operands)
        _receive(region.args[isinstance(op, scf.For) :], next(iter(region)))
    assert op.next is not None
    _receive(op.results, op.next)


def _send(op: Operation, last_operands: Sequence[Value]) -> None:
    b = Builder.ahead_of(op)
    for position, value in enumerate(last_operands, len(op.operands) - len(last_operands)):
        if value.type in _NARROW:
            op.set_operand(position, bits_of(b.scalar(value)).to(I64).value)


def _receive(values: Sequence[Value], before: Operation) -> None:
    b = Builder.ahead_of(before)
    for value in values:
        if (type := value.type) in _NARROW:
            uses, value.type = list(value.uses), I64
            narrow = b.scalar(value).to(I32 if type is F32 else type).bitcast(type)
            for user, position in uses:
                user.set_operand(position, narrow.value)
