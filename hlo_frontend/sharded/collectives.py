"""What each collective gives the members of one group, in a few ops for each member."""

from collections.abc import Sequence
from functools import reduce

from conversion.ir import Operation, Region, Value
from hlo_frontend.dialect import distributed as hlo
from hlo_frontend.dialect.elementwise import Add
from hlo_frontend.dialect.reduction import Map, applied_op
from hlo_frontend.sharded.emitter import Emitter
from hlo_frontend.sharded.ragged import ragged_all_to_all
from typeconv import Type

ByMember = Sequence[Sequence[Value]]
"""For each operand or result, its value on each member of a group."""


def exchange(b: Emitter, op: Operation, operands: ByMember, body: Region | None) -> ByMember:
    """Emits a collective for one group.

    `body` is the op's region, remapped to the values of the merged program.
    """
    if not isinstance(op, hlo.Grouped):
        return [ragged_all_to_all(b, op, operands)]
    count = len(operands[0])
    if isinstance(op, hlo.AnyAllToAll):
        if op.group_size != count:
            raise ValueError(f"makes {op.group_size} parts for a group of {count} devices")
        if op.split_dimension is None:
            return list(zip(*operands, strict=True))
    sent = operands[: len(op.sent)]
    roots = [None] * len(sent) if len(sent) == len(operands) else _roots(b, op, operands[-1])
    return [
        _exchange_one(b, op, values, body, root, type.element)
        for values, root, type in zip(sent, roots, op.result_types, strict=True)
    ]


def _exchange_one(
    b: Emitter,
    op: hlo.Grouped,
    values: Sequence[Value],
    body: Region | None,
    root: Value | None,
    element: Type,
) -> Sequence[Value]:
    count = len(values)
    if isinstance(op, hlo.AllGather):
        return [b.concatenate(values, op.axis)] * count
    if isinstance(op, hlo.AnyAllToAll):
        assert op.split_dimension is not None and op.concat_dimension is not None
        return _all_to_all(b, values, op.split_dimension, op.concat_dimension)
    if isinstance(op, hlo.CollectiveBroadcast):
        return [values[0] if root is None else _chosen(b, values, root)] * count
    total = _total(b, [b.convert(x, element) for x in values], body)
    if isinstance(op, hlo.ReduceScatter):
        return b.split(total, op.axis, count)
    if isinstance(op, hlo.CollectiveReduce):
        zeros = b.zeros_like(total)
        if root is None:
            return [total, *[zeros] * (count - 1)]
        return [b.select(b.compare(root, "EQ", rank), total, zeros) for rank in range(count)]
    return [total] * count


def _total(b: Emitter, terms: Sequence[Value], body: Region | None) -> Value:
    if body is None:
        return b.combine(Add, terms)
    if kind := applied_op(body):
        return b.combine(kind, terms)

    def step(x: Value, y: Value) -> Value:
        axes = {"dimensions": tuple(range(x.type.rank))}
        return b.insert(Map([x, y], [x.type], axes, [body.clone()])).result

    return reduce(step, terms)


def _all_to_all(b: Emitter, values: Sequence[Value], split: int, concat: int) -> list[Value]:
    """Concatenates, then splits.

    That equals the reverse order, without a slice for each pair of devices.
    """
    if split != concat:
        return b.split(b.concatenate(values, concat), split, len(values))
    parts = _all_to_all(b, [b.with_new_axis(x, split) for x in values], split + 1, split)
    return [b.reshape(part, b.shape(values[0])) for part in parts]


def _roots(b: Emitter, op: hlo.Grouped, lists: Sequence[Value]) -> Sequence[Value | None]:
    """For each operand, the rank in the group of its root."""
    if lists[0].type.shape != (len(op.sent),):
        raise ValueError(f"needs one root for each operand, not {lists[0].type}")
    message = f"the devices of a group must all name one of them as the root of {op.name}"
    by_operand = list(zip(*map(b.unstack, lists), strict=True))
    for roots in by_operand:
        b.check_equal(roots, message)
        b.check(b.compare(roots[0], "GE", 0), message)
        b.check(b.compare(roots[0], "LT", len(roots)), message)
    return [roots[0] for roots in by_operand]


def _chosen(b: Emitter, values: Sequence[Value], root: Value) -> Value:
    chosen = values[0]
    for rank, value in enumerate(values[1:], 1):
        chosen = b.select(b.compare(root, "EQ", rank), value, chosen)
    return chosen
