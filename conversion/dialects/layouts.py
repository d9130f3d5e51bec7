"""The types of views into memrefs."""

from collections.abc import Sequence
from itertools import pairwise

from conversion.dialects.shaped import collapsed_shape
from typeconv import DYNAMIC, MemRefType, Shape
from typeconv.types import row_major_strides

Groups = Sequence[Sequence[int]]


def _times(a: int, b: int) -> int:
    return 0 if 0 in (a, b) else DYNAMIC if DYNAMIC in (a, b) else a * b


def sliced(
    source: MemRefType, offsets: Shape, sizes: Shape, steps: Shape, kept: Sequence[int]
) -> MemRefType:
    parts = [source.offset, *map(_times, offsets, source.strides)]
    strides = tuple(_times(source.strides[axis], steps[axis]) for axis in kept)
    offset = DYNAMIC if DYNAMIC in parts else sum(parts)
    return MemRefType(tuple(sizes[axis] for axis in kept), source.element, strides, offset)


def collapsed(source: MemRefType, groups: Groups) -> MemRefType | None:
    """None if the axes of a group are not known to lie back to back in memory."""
    shape, strides = collapsed_shape(source.shape, groups), []
    if source.layout is None:
        return MemRefType(shape, source.element)
    for group in groups:
        axes = [axis for axis in group if source.shape[axis] != 1] or [group[-1]]
        for outer, inner in pairwise(axes):
            span = _times(source.strides[inner], source.shape[inner])
            if span == DYNAMIC or span != source.strides[outer]:
                return None
        strides.append(source.strides[axes[-1]])
    return MemRefType(shape, source.element, tuple(strides), source.offset)


def expanded(source: MemRefType, groups: Groups, shape: Shape) -> MemRefType:
    if source.layout is None:
        return MemRefType(shape, source.element)
    strides = [
        _times(stride, inner)
        for group, stride in zip(groups, source.strides, strict=True)
        for inner in row_major_strides(tuple(shape[axis] for axis in group))
    ]
    return MemRefType(shape, source.element, tuple(strides or [1] * len(shape)), source.offset)
