"""Gather: one generic, whose body reads the source at a computed place."""

from collections.abc import Sequence

from conversion.emit import Builder, Dim, Scalar, clamp, equal
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.base import other_axes
from hlo_frontend.dialect.indexing import AnyGather, Gather, IndexingDims
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.sizes import dims_from, index_from


@lowerings.rule(AnyGather)
def gather(op: AnyGather, new: AnyGather, b: Rewriter) -> Value:
    source, dims, rank = new.source, op.dims, op.result.type.rank
    sizes = op.sizes if isinstance(op, Gather) else dims_from(b, op.operands[2], new.operands[2])
    extents = b.shape(source)
    batch_loops = dict(
        zip(dims.batch_axes(op.indices.type.rank), other_axes(rank, dims.window), strict=True)
    )
    window_loops = dict(zip(dims.window_axes(source.type.rank), dims.window, strict=True))
    loop_sizes = {loop: b.dim(new.indices, axis) for axis, loop in batch_loops.items()}
    loop_sizes |= {loop: sizes[axis] for axis, loop in window_loops.items()}
    shape = [loop_sizes[loop] for loop in range(rank)]
    if 0 in source.type.shape:
        return b.full(shape, 0, source.type.element)
    for axis in dims.collapsed:
        if sizes[axis] != 1:  # a slice of size 0 fits an empty axis, but has nothing to give
            b.check(equal(product(shape), 0) | (extents[axis] > 0), "a gather's source is empty")
    last_starts = [
        extents[axis] - (sizes[axis] if axis in window_loops else 1) for axis in dims.indexed
    ]

    def element(*starts: Scalar) -> Scalar:
        place: list[Dim] = [0] * len(extents)
        for axis, start, last in zip(dims.indexed, starts, last_starts, strict=True):
            place[axis] = clamp(0, index_from(start.viewed_as(op.indices.type.element)), last)
        for axis, indices_axis in zip(dims.operand_batching, dims.indices_batching, strict=True):
            place[axis] = b.loop_index(batch_loops[indices_axis])
        for axis, loop in window_loops.items():
            if sizes[axis] != 1:
                place[axis] += b.loop_index(loop)
        return b.extract(source, place)

    columns = _index_columns(b, new.indices, dims)
    maps = [AffineMap.projection(rank, batch_loops.values())] * len(columns)
    return b.map(columns, source.type.element, element, shape=shape, maps=maps)


def _index_columns(b: Builder, indices: Value, dims: IndexingDims) -> Sequence[Value]:
    """For each entry of the index vectors, a tensor of that entry alone."""
    axis, depth = dims.index_vector, len(dims.indexed)
    if axis == indices.type.rank:
        return [indices]
    return [b.drop_unit_axes(b.slice_along(indices, axis, i, 1), [axis]) for i in range(depth)]
