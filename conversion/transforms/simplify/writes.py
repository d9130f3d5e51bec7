"""Puts an update after the reads of the old contents, so that it needs no copy."""

from fractions import Fraction

from conversion.dialects import linalg_ext, tensor
from conversion.dialects.linalg_named import Fill
from conversion.ir import Operation, Region

_UPDATES = frozenset([tensor.InsertSlice, tensor.Insert, linalg_ext.Scatter])


def delay_updates(ops: list[Operation]) -> None:
    """Moves each update down to its first user, if ops in between read what it overwrites."""
    places: dict[Region, dict[Operation, int | Fraction]] = {}  # floats would soon tie
    for op in [op for op in reversed(ops) if type(op) in _UPDATES]:
        if (region := op.parent) is None or not op.results:
            continue
        destination = op.operands[-1 if isinstance(op, linalg_ext.Scatter) else 1]
        is_made_anew = isinstance(destination.producer, tensor.Empty | Fill)  # and never copied
        if len(destination.uses) == 1 or is_made_anew or op.has_effects:
            continue
        if region not in places:
            places[region] = {each: place for place, each in enumerate(region)}
        order = places[region]
        users = [_within(region, user) for result in op.results for user in result.users]
        first = min(users, key=lambda user: order.get(user, -1), default=op)
        readers = (order.get(_within(region, user), -1) for user in destination.users)
        if any(order[op] < place < order[first] for place in readers):
            assert first.previous is not None
            order[op] = Fraction(order[first.previous] + order[first], 2)
            op.detach()
            region.insert(op, first)


def _within(region: Region, op: Operation) -> Operation:
    """The op of the region that is, or holds, this one."""
    return next((outer for outer in (op, *op.ancestors()) if outer.parent is region), op)
