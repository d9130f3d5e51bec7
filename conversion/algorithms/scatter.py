"""A scatter as one loop nest over its updates."""

from collections.abc import Sequence

from conversion.algorithms.lines import finished, read_all, write_all
from conversion.dialects.linalg_ext import Scatter
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import Value


def window_start(b: Builder, op: Scatter, batch: Sequence[Dim]) -> tuple[list[Dim], Scalar | bool]:
    """Where a window begins, and whether all of it lies inside the outputs."""
    extents, window = b.shape(op.outputs[0]), b.shape(op.updates[0])[len(batch) :]
    starts: list[Dim] = [0] * len(extents)
    for position, axis in enumerate(op.dimension_map):
        starts[axis] = b.extract(op.indices, [*batch, position]).as_dim()
    fits: Scalar | bool = True
    for start, size, extent in zip(starts, window, extents, strict=True):
        fits = (start >= 0) & (start <= extent - size) & fits
    return starts, fits


def scatter(op: Scatter, b: Builder) -> Sequence[Value]:
    shape, batch_rank = b.shape(op.updates[0]), op.indices.type.rank - 1

    def scatter_window(batch: Sequence[Dim], *outputs: Value) -> Sequence[Value]:
        starts, fits = window_start(b, op, batch)

        def update(offsets: Sequence[Dim], *outputs: Value) -> Sequence[Value]:
            place = [start + offset for start, offset in zip(starts, offsets, strict=True)]
            old, new = read_all(b, outputs, place), read_all(b, op.updates, [*batch, *offsets])
            return write_all(b, b.inline(op.body, old + new), outputs, place)

        return b.if_else(
            fits, lambda: b.for_each(shape[batch_rank:], update, outputs), lambda: outputs
        )

    return finished(b, op, b.for_each(shape[:batch_rank], scatter_window, op.outputs))
