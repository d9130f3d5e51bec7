"""What loops and branches pass on, in forms that IREE keeps intact.

At a jump, IREE's VM orders its register moves as if each value took one register. A buffer's offset
takes two, so a narrower value may overwrite half of it. Scalars therefore pass as 64 bits.
"""

from collections.abc import Iterator, Sequence

from conversion.dialects import scf
from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.emit.functions import bits_of
from conversion.ir import Operation, Region, Value
from conversion.targets.iree.dispatch import unfused
from typeconv import F32, I1, I8, I16, I32, I64, TensorType

_NARROW = I1, I8, I16, I32, F32


def hide_offsets(function: Func) -> None:
    """Gives each carried tensor a buffer of its own, if the function has dynamic sizes.

    IREE finds no range for such an offset, and then takes it to be that of another path, often 0.
    """
    if all(x.type.is_static for op in function.skim() for x in op.operands):
        return
    for op in _control_flow(function.body):
        for sender in (op, *(region.terminator for region in op.regions if region.first)):
            b = Builder.ahead_of(sender)
            for position, value in enumerate(sender.operands):
                if isinstance(value.type, TensorType) and value.producer and value.type.size:
                    sender.set_operand(position, unfused(b, value))


def _control_flow(region: Region) -> Iterator[scf.If | scf.For | scf.While]:
    """Yields the loops and branches of a region, but none inside dispatches and scalar bodies."""
    for op in list(region):
        if isinstance(op, scf.If | scf.For | scf.While):
            yield op
            for inner in op.regions:
                yield from _control_flow(inner)


def widen_carries(region: Region) -> None:
    for op in _control_flow(region):
        _widen(op)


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
