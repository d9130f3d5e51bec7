"""CHLO's ops that broadcast their operands, and its constants of another tensor's shape."""

from functools import reduce

from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.chlo import Broadcasting, ConstantLike
from hlo_frontend.dialect.sizes import broadcast_size
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.movement import broadcast_to


@lowerings.rule(Broadcasting)
def broadcasting(op: Broadcasting, new: Broadcasting, b: Rewriter) -> Value:
    """Broadcasts the operands and builds the plain op, which the conversion then lowers."""
    axes = [op.result_axes(value.type) for value in op.inputs]
    sizes = [
        dict(zip(own, b.shape(x), strict=True)) for own, x in zip(axes, new.inputs, strict=True)
    ]
    shape = [
        reduce(broadcast_size, (own.get(axis, 1) for own in sizes))
        for axis in range(op.result.type.rank)
    ]
    operands = [
        b.unconverted([broadcast_to(b, x, own, shape)], old.type.with_shape(op.result.type.shape))
        for old, x, own in zip(op.inputs, new.inputs, axes, strict=True)
    ]
    attributes = {key: x for key, x in op.attributes.items() if key in op.plain.schema.by_key}
    return b.converted(b.create(op.plain, operands, op.result_types, attributes).result)[0]


@lowerings.rule(ConstantLike)
def constant_like(op: ConstantLike, new: ConstantLike, b: Rewriter) -> Value:
    return b.full(b.shape(new.source), op.number, op.result.type.element)
