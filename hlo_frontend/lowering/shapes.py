"""The `shape` dialect: sizes become `Dim`s, and constraints become run-time checks."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from math import prod

from conversion.dialects import tensor
from conversion.emit import Builder, Dim, equal
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect import shapes
from hlo_frontend.dialect.sizes import broadcast_size
from hlo_frontend.lowering.base import lowerings
from typeconv import I1, INDEX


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
    given = [_sizes(b, value) for value in values]
    rank = max(map(len, given), default=0)
    rows = [[*[1] * (rank - len(sizes)), *sizes] for sizes in given]
    common = [reduce(broadcast_size, column) for column in zip(*rows, strict=True)]
    for row in rows:
        for own, size in zip(row, common, strict=True):
            fits = b.constant(equal(own, 1), I1) | equal(own, size)
            b.check(fits, "the shapes cannot be broadcast together")
    return common


def _witness(b: Builder) -> Value:
    """Nothing reads it, once the ops that assume it are gone."""
    return b.constant(True, I1).value


@lowerings.rule(shapes.ShapeOf)
def shape_of(op: shapes.ShapeOf, new: shapes.ShapeOf, b: Rewriter) -> Value:
    return _shape(b, b.shape(new.source))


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
    return b.extract(new.shape, [b.as_dim(new.axis)]).value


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
    """These stand beside HLO in such modules, and may have its unsigned types."""
    return b.create(type(op), new.operands, map(b.types.convert_one, op.result_types)).result
