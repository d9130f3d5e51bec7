"""JAX's `ragged_all_to_all`, in which the offsets and sizes of the parts are operands."""

from collections.abc import Sequence

from conversion.ir import Operation, Region, Value
from hlo_frontend.dialect.base import INTEGER, Return, kind_of, scalar_tensor
from hlo_frontend.dialect.elementwise import Add, And, Maximum, Multiply, Subtract
from hlo_frontend.dialect.legacy import TorchIndexSelect
from hlo_frontend.dialect.reduction import Reduce
from hlo_frontend.sharded.emitter import Emitter
from typeconv import I32, TensorType


def ragged_all_to_all(
    b: Emitter, op: Operation, operands: Sequence[Sequence[Value]]
) -> list[Value]:
    """Each member sends runs of rows, and says where in the receiver's output each belongs.

    So each row of a result is the output's own, or one of all the rows that the group sends.
    """
    _check_types(op, len(operands[0]) if operands else 1)
    sources, outputs, *vectors, _ = operands  # the sizes to receive repeat those that are sent
    count, length = len(sources), sources[0].type.shape[0]
    if not length or not vectors[0][0].type.size:
        return list(outputs)
    starts, sizes, targets = (b.stack([b.convert(x, I32) for x in xs]) for xs in vectors)
    starts = b.binary(Add, starts, b.binary(Multiply, b.iota(starts.type.shape, 0), length))
    rows = b.concatenate(sources, 0)
    by_receiver = (b.split(table, 1, count) for table in (starts, sizes, targets))
    return [_received(b, rows, *each) for each in zip(outputs, *by_receiver, strict=True)]


def _check_types(op: Operation, count: int) -> None:
    types = op.operand_types
    if len(types) != 6 or not all(
        isinstance(x, TensorType) and x.rank and x.is_static for x in types
    ):
        raise ValueError("needs six operands of static shapes for a ragged_all_to_all")
    source, output, *vectors = types
    if source.with_shape(source.shape[1:]) is not output.with_shape(output.shape[1:]):
        raise ValueError(f"cannot put rows of {source} into {output}")
    is_valid = all(x.shape == (vectors[0].size,) and kind_of(x.element) in INTEGER for x in vectors)
    if not is_valid or vectors[0].size % count or len(op.results) != 1:
        raise ValueError(f"needs as many offsets and sizes for each of its {count} devices")


def _received(
    b: Emitter, rows: Value, output: Value, starts: Value, sizes: Value, targets: Value
) -> Value:
    shape = output.type.shape[0], *starts.type.shape  # a row, a sender, and one of its runs
    starts, sizes, targets = (b.broadcast(x, shape, [1, 2]) for x in (starts, sizes, targets))
    offsets = b.binary(Subtract, b.iota(shape, 0), targets)
    is_inside = b.binary(And, b.compare(offsets, "GE", 0), b.compare(offsets, "LT", sizes))
    candidates = b.select(is_inside, b.binary(Add, starts, offsets), b.constant(-1, starts.type))
    chosen = _largest_in_each_row(b, candidates)
    indices = b.binary(Maximum, chosen, 0)
    gathered = b.emit(TorchIndexSelect, [rows, indices], output.type, dim=0, batch_dims=0)
    return b.select(
        b.broadcast(b.compare(chosen, "GE", 0), output.type.shape, [0]), gathered, output
    )


def _largest_in_each_row(b: Emitter, x: Value) -> Value:
    body = Region([scalar := scalar_tensor(I32)] * 2)
    with b.inside(body):
        b.insert(Return([b.binary(Maximum, *body.args)]))
    operands, type = [x, b.constant(-1, scalar)], x.type.with_shape(x.type.shape[:1])
    return b.insert(Reduce(operands, [type], {"dimensions": (1, 2)}, [body])).result
