"""Computes the small tensors of integers in which a module does its arithmetic on sizes."""

from collections.abc import Sequence
from itertools import product
from math import prod
from operator import mul

from conversion.dialects import arith, tensor
from conversion.emit import Builder, Dim
from conversion.ir import DenseElements, Number, Operation, ScalarAttr, Value
from conversion.rewrite.rules import Refusal
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect import movement, shapes
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.lowering.scalar import compute_op
from typeconv import DYNAMIC, I32, ComplexType, IntegerType, QuantizedType
from typeconv.types import row_major_strides

_MOST_ENTRIES = 64

Entries = list[Number]


def entries_of(value: Value) -> Entries | None:
    """The entries of a small integer constant in row-major order, or None for any other value."""
    op, type = value.producer, value.type
    if not isinstance(op, movement.Constant | arith.Constant | shapes.ConstShape):
        return None
    literal = op.sizes if isinstance(op, shapes.ConstShape) else op.value
    if not isinstance(type.element, IntegerType) or literal.type.size > _MOST_ENTRIES:
        return None
    return literal.values() if isinstance(literal, DenseElements) else [literal.value]


def integers_of(value: Value) -> tuple[int, ...] | None:
    entries = entries_of(value)
    return None if entries is None else tuple(int(x.real) for x in entries)


class KnownSizes(Sizes):
    def entries(self, value: Value) -> Sequence[Dim]:
        return super().entries(value) if (known := integers_of(value)) is None else known


def folded(op: Operation) -> Entries | None:
    """The entries of the op's one result, if they are known."""
    if len(op.results) != 1 or not op.operands:
        return None
    source, result = op.operands[0].type, op.result.type
    if isinstance(op, movement.GetDimensionSize):
        return _static([source.shape[op.axis]])
    if isinstance(op, shapes.ShapeOf):
        return _static(source.shape)
    if isinstance(op, tensor.Dim):
        axis = integers_of(op.operands[1])
        return _static(source.shape[axis[0] : axis[0] + 1]) or None if axis else None
    operands = [x for value in op.operands if (x := integers_of(value)) is not None]
    if len(operands) < len(op.operands):
        return None
    if not isinstance(op, HloOp):
        return _on_indices(op, operands)
    if not result.is_static or not 0 < result.size <= _MOST_ENTRIES:
        return None
    return _elementwise(op, operands) if isinstance(op, hlo.Elementwise) else _moved(op, operands)


def _static(sizes: Sequence[int]) -> Entries | None:
    return None if DYNAMIC in sizes else list(sizes)


def _elementwise(op: hlo.Elementwise, operands: Sequence[Sequence[int]]) -> Entries | None:
    """Folds an elementwise op through the scalar table, whose builder folds constants."""
    element = op.result.type.element
    if isinstance(op, hlo.BitcastConvert) or isinstance(element, ComplexType | QuantizedType):
        return None
    b, entries = Builder(), []
    for position in range(op.result.type.size):
        numbers = [x[position % len(x)] for x in operands]
        types = (type.element for type in op.operand_types)
        try:
            known = compute_op(op, list(map(b.constant, numbers, types))).known
        except Refusal:
            return None
        if known is None:
            return None
        entries.append(known)
    return entries


def refuse_overflow(op: Operation) -> None:
    """Raises if an op on constant sizes overflows i32, in which exports compute them."""
    operands = [integers_of(value) or () for value in op.operands]
    if isinstance(op, hlo.Add | hlo.Multiply | hlo.Convert) and op.result.type.element is I32:
        for numbers in zip(*operands, strict=False):
            exact = prod(numbers) if isinstance(op, hlo.Multiply) else sum(numbers)
            if not I32.min <= exact <= I32.max:
                raise op.error("computes a size that does not fit in 32 bits")


def _moved(op: Operation, operands: Sequence[Sequence[int]]) -> Entries | None:
    source, shape = op.operands[0].type.shape, op.result.type.shape
    places = list(product(*map(range, shape)))

    def read(place: Sequence[int]) -> int:
        return operands[0][sum(map(mul, place, row_major_strides(source)))]

    if isinstance(op, movement.Reshape):
        return list(operands[0])
    if isinstance(op, movement.Concatenate) and prod(shape[: op.axis]) == 1:
        return [x for operand in operands for x in operand]
    if isinstance(op, movement.BroadcastInDim):
        return [read([x[a] % n for a, n in zip(op.axes, source, strict=True)]) for x in places]
    if isinstance(op, movement.Slice):
        ranges = map(range, op.starts, op.limits, op.strides)
        return [read(place) for place in product(*ranges)]
    return None


def _on_indices(op: Operation, operands: Sequence[Sequence[int]]) -> Entries | None:
    """Folds the ops of `shape`, `tensor` and `arith` with which TensorFlow computes sizes."""
    first = operands[0]
    if isinstance(op, tensor.FromElements):
        return [x for operand in operands for x in operand]
    if isinstance(op, tensor.Cast | arith.IndexCast | shapes.ToExtentTensor):
        return list(first)
    if isinstance(op, shapes.Broadcast):
        shape = broadcast_of(operands)
        return None if shape is None else list(shape)
    if isinstance(op, shapes.NumElements | shapes.Rank):
        return [prod(first) if isinstance(op, shapes.NumElements) else len(first)]
    if isinstance(op, shapes.GetExtent | tensor.Extract) and len(operands) <= 2:
        position = operands[1][0] if operands[1:] else 0
        return [first[position]] if 0 <= position < len(first) else None
    outcome = op.fold()
    if isinstance(outcome, Value):
        return entries_of(outcome)
    return [outcome.value] if isinstance(outcome, ScalarAttr) else None


def broadcast_of(operands: Sequence[Sequence[int]]) -> list[int] | None:
    rank = max(map(len, operands))
    columns = zip(*((1,) * (rank - len(x)) + tuple(x) for x in operands), strict=True)
    sizes = [set(column) - {1} or {1} for column in columns]
    return None if any(len(x) > 1 for x in sizes) else [x.pop() for x in sizes]
