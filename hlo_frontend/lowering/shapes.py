"""The `shape` dialect: sizes become `Dim`s, and constraints become run-time checks."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from math import prod
from operator import add, floordiv, mul

from conversion.dialects import tensor
from conversion.emit import Builder, Dim, Scalar, equal, maximum, minimum
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect import shapes
from hlo_frontend.dialect.sizes import broadcast_size
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.sizes import dims_from
from typeconv import I1, INDEX, TensorType


def _sizes(b: Builder, shape: Value) -> list[Dim]:
    while isinstance(shape.producer, tensor.Cast) and not shape.type.is_static:
        shape = shape.producer.source
    require(shape.type.is_static, "the rank of a shape is not known")
    return [b.extract(shape, [axis]).as_dim() for axis in range(shape.type.size or 0)]


def _shape(b: Builder, sizes: Sequence[Dim]) -> Value:
    if not sizes:
        return b.empty([0], INDEX)
    return b.from_elements([b.constant(size, INDEX) for size in sizes], [len(sizes)])


def _broadcast(b: Builder, values: Sequence[Value]) -> list[Dim]:
    common, fits = _try_broadcast(b, values)
    b.check(fits, "the shapes cannot be broadcast together")
    return common


def _try_broadcast(b: Builder, values: Sequence[Value]) -> tuple[list[Dim], Scalar]:
    given = [_sizes(b, value) for value in values]
    rank = max(map(len, given), default=0)
    rows = [[*[1] * (rank - len(sizes)), *sizes] for sizes in given]
    common = [reduce(broadcast_size, column) for column in zip(*rows, strict=True)]
    fits = b.constant(True, I1)
    for row in rows:
        for own, size in zip(row, common, strict=True):
            fits &= b.constant(equal(own, 1), I1) | equal(own, size)
    return common, fits


def _are_equal(b: Builder, values: Sequence[Value]) -> Scalar:
    same = b.constant(True, I1)
    for first, second in pairwise(_sizes(b, value) for value in values):
        same &= len(first) == len(second)
        for sizes in zip(first, second, strict=False):
            same &= equal(*sizes)
    return same


def _witness(b: Builder) -> Value:
    """A placeholder for a witness. Nothing reads it once the ops that assume it are lowered."""
    return b.constant(True, I1).value


@lowerings.rule(shapes.ShapeOf)
def shape_of(op: shapes.ShapeOf, new: shapes.ShapeOf, b: Rewriter) -> Value:
    require(isinstance(op.source.type, TensorType), "the rank of its operand is not known")
    return _shape(b, b.shape(new.source))


@lowerings.rule(shapes.ValueAsShape)
def value_as_shape(op: shapes.ValueAsShape, new: shapes.ValueAsShape, b: Rewriter) -> Value:
    require(op.source.type.is_static, "the rank of a shape is not known")
    return _shape(b, dims_from(b, op.source, new.source))


@lowerings.rule(shapes.FromExtents)
def from_extents(op: shapes.FromExtents, new: shapes.FromExtents, b: Rewriter) -> Value:
    return _shape(b, [b.as_dim(size) for size in new.sizes])


@lowerings.rule(shapes.AnyOf, shapes.Concat)
def join(op: shapes.Combination, new: shapes.Combination, b: Rewriter) -> Value:
    parts = new.shapes[:1] if isinstance(op, shapes.AnyOf) else new.shapes
    return _shape(b, [size for part in parts for size in _sizes(b, part)])


@lowerings.rule(shapes.SplitAt)
def split_at(op: shapes.SplitAt, new: shapes.SplitAt, b: Rewriter) -> Sequence[Value]:
    sizes, position = _sizes(b, new.shape), b.as_dim(new.position)
    if not isinstance(position, int):
        raise Refusal("its position is not a constant, so the ranks are not known")
    require(abs(position) <= len(sizes), "its position is past the rank")
    return _shape(b, sizes[:position]), _shape(b, sizes[position:])


@lowerings.rule(shapes.ConstSize)
def const_size(op: shapes.ConstSize, new: shapes.ConstSize, b: Rewriter) -> Value:
    return b.index(op.value)


@lowerings.rule(shapes.SizeCast)
def size_cast(op: shapes.SizeCast, new: shapes.SizeCast, b: Rewriter) -> Value:
    return new.source


@lowerings.rule(shapes.Dim)
def dim(op: shapes.Dim, new: shapes.Dim, b: Rewriter) -> Value:
    return _size_at(b, _shape(b, b.shape(new.source)), new.axis)


def _size_at(b: Builder, shape: Value, axis: Value) -> Value:
    position = b.as_dim(axis)
    b.check((position >= 0) & (position < b.dim(shape, 0)), "an axis is past the rank of a shape")
    return b.extract(shape, [position]).value


_ARITHMETIC: dict[type[Operation], Callable[[Scalar, Scalar], Scalar]] = {
    shapes.Add: add,
    shapes.Multiply: mul,
    shapes.Divide: floordiv,
    shapes.Maximum: maximum,
    shapes.Minimum: minimum,
}


@lowerings.rule(shapes.Binary)
def binary(op: shapes.Binary, new: shapes.Binary, b: Rewriter) -> Value:
    lhs, rhs = ([b.as_dim(x)] if op.is_on_sizes else _sizes(b, x) for x in new.operands)
    require(len(lhs) == len(rhs), "the shapes differ in rank")
    sizes = []
    for first, second in zip(lhs, rhs, strict=True):
        x, y = b.constant(first, INDEX), b.constant(second, INDEX)
        if isinstance(op, shapes.Meet):
            b.check(x.eq(y), op.message or "the shapes must be equal")
        elif isinstance(op, shapes.Divide):
            b.check(y.ne(0), "a size is divided by 0")
        sizes.append(x if isinstance(op, shapes.Meet) else _ARITHMETIC[type(op)](x, y))
    return sizes[0].value if op.is_on_sizes else _shape(b, sizes)


@lowerings.rule(shapes.Question)
def question(op: shapes.Question, new: shapes.Question, b: Rewriter) -> Value:
    if isinstance(op, shapes.IsEqual):
        return _are_equal(b, new.shapes).value
    return _try_broadcast(b, new.shapes)[1].value


@lowerings.rule(shapes.Reduce)
def reduce_shape(op: shapes.Reduce, new: shapes.Reduce, b: Rewriter) -> Sequence[Value]:
    values = new.initials
    for axis, size in enumerate(_sizes(b, new.shape)):
        values = b.convert_inline(op.body, [b.index(axis), b.index(size), *values])
    return values


@lowerings.rule(shapes.WithShape, shapes.ValueOf)
def unresolved_pair(op: Operation, new: Operation, b: Rewriter) -> Value:
    raise Refusal("a !shape.value_shape must go straight to 'shape.value_of' or 'shape.shape_of'")


@lowerings.rule(shapes.ConstShape)
def const_shape(op: shapes.ConstShape, new: shapes.ConstShape, b: Rewriter) -> Value:
    return b.materialize(op.sizes)


@lowerings.rule(shapes.Broadcast)
def broadcast(op: shapes.Broadcast, new: shapes.Broadcast, b: Rewriter) -> Value:
    return _shape(b, _broadcast(b, new.shapes))


@lowerings.rule(shapes.NumElements)
def num_elements(op: shapes.NumElements, new: shapes.NumElements, b: Rewriter) -> Value:
    return b.index(prod(_sizes(b, new.shape)))


@lowerings.rule(shapes.Rank)
def rank(op: shapes.Rank, new: shapes.Rank, b: Rewriter) -> Value:
    return b.index(len(_sizes(b, new.shape)))


@lowerings.rule(shapes.GetExtent)
def get_extent(op: shapes.GetExtent, new: shapes.GetExtent, b: Rewriter) -> Value:
    return _size_at(b, new.shape, new.axis)


@lowerings.rule(shapes.Constraint)
def constraint(op: shapes.Constraint, new: shapes.Constraint, b: Rewriter) -> Value:
    match new:
        case shapes.Broadcastable():
            _broadcast(b, new.shapes)
        case shapes.Equal():
            for first, second in pairwise(_sizes(b, shape) for shape in new.shapes):
                require(len(first) == len(second), "the shapes differ in rank")
                for sizes in zip(first, second, strict=True):
                    b.check(equal(*sizes), "the shapes must be equal")
        case shapes.Require():
            b.check(b.scalar(new.condition), new.message)
        case shapes.ConstWitness():
            b.check(new.holds, "a constraint on shapes does not hold")
    return _witness(b)


@lowerings.rule(shapes.Assuming)
def assuming(op: shapes.Assuming, new: shapes.Assuming, b: Rewriter) -> Sequence[Value]:
    return b.convert_inline(op.body, [])


@lowerings.rule(tensor.Dim, tensor.Cast)
def signless(op: Operation, new: Operation, b: Rewriter) -> Value:
    """Retypes the `tensor` ops that TensorFlow mixes with HLO, which may have unsigned types."""
    return b.create(type(op), new.operands, map(b.types.convert_one, op.result_types)).result
