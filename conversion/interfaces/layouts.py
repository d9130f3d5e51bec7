"""The types of views into memrefs."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from attrs import evolve

from conversion.interfaces.shaped import collapsed_shape
from typeconv import DYNAMIC, MemRefType, Shape
from typeconv.types import row_major_strides

Groups = Sequence[Sequence[int]]


def consecutive_groups(lengths: Iterable[int]) -> list[range]:
    """Groups of consecutive axes, with the given number of axes in each."""
    return [range(start, end) for start, end in pairwise(accumulate(lengths, initial=0))]


def _times(a: int, b: int) -> int:
    return 0 if 0 in (a, b) else DYNAMIC if DYNAMIC in (a, b) else a * b


def sliced(
    source: MemRefType, offsets: Shape, sizes: Shape, steps: Shape, kept: Sequence[int]
) -> MemRefType:
    parts = [source.offset, *map(_times, offsets, source.strides)]
    strides = tuple(_times(source.strides[axis], steps[axis]) for axis in kept)
    offset = DYNAMIC if DYNAMIC in parts else sum(parts)
    return evolve(source, shape=tuple(sizes[axis] for axis in kept), layout=strides, offset=offset)


def collapsed(source: MemRefType, groups: Groups) -> MemRefType | None:
    """The type of a collapsed view, or None if a group's axes are not known to be contiguous."""
    shape, strides = collapsed_shape(source.shape, groups), []
    if source.layout is None:
        return evolve(source, shape=shape)
    for group in groups:
        axes = [axis for axis in group if source.shape[axis] != 1] or [group[-1]]
        for outer, inner in pairwise(axes):
            span = _times(source.strides[inner], source.shape[inner])
            if span == DYNAMIC or span != source.strides[outer]:
                return None
        strides.append(source.strides[axes[-1]])
    return evolve(source, shape=shape, layout=tuple(strides))


def expanded(source: MemRefType, groups: Groups, shape: Shape) -> MemRefType:
    if source.layout is None:
        return evolve(source, shape=shape)
    strides = [
        _times(stride, inner)
        for group, stride in zip(groups, source.strides, strict=True)
        for inner in row_major_strides(tuple(shape[axis] for axis in group))
    ]
    return evolve(source, shape=shape, layout=tuple(strides or [1] * len(shape)))


def describes(declared: MemRefType, actual: MemRefType, *, may_assert: bool = False) -> bool:
    """Whether `declared` fits the `actual` layout. A cast `may_assert` a dynamic stride's value."""
    axes = (axis for axis, size in enumerate(declared.shape) if size != 1)
    pairs = [(declared.offset, actual.offset)]
    pairs += ((declared.strides[axis], actual.strides[axis]) for axis in axes)
    return declared.space == actual.space and (
        0 in declared.shape
        or all(own in (DYNAMIC, true) or (may_assert and true == DYNAMIC) for own, true in pairs)
    )
