"""A structured op as flat memory and loops of strides, where neighbouring loops can be merged."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from conversion.codegen.ops import Flatten
from conversion.dialects.linalg import REDUCTION, Structured, index_ops
from conversion.emit import Builder, Dim
from conversion.emit.tensors import is_buffer
from conversion.ir import Value
from conversion.ir.affine import dim
from typeconv import DYNAMIC, INDEX, MemRefType, Type

TYPICAL_SIZE = 256
"""What a dynamic size or stride is taken to be, when a schedule is chosen."""


def guess(number: Dim) -> int:
    return abs(number) if isinstance(number, int) else TYPICAL_SIZE


class Loop(NamedTuple):
    size: Dim
    strides: tuple[Dim, ...]
    is_reduction: bool

    def advance(self, offsets: Sequence[Dim], counter: Dim) -> list[Dim]:
        steps = {
            stride: counter if stride == 1 else counter * stride
            for stride in dict.fromkeys(self.strides)
            if stride != 0
        }
        return [
            at if stride == 0 else steps[stride] if at == 0 else at + steps[stride]
            for at, stride in zip(offsets, self.strides, strict=True)
        ]

    def continues(self, inner: Loop, streams: Iterable[int] | None = None) -> bool:
        """Whether one step of this loop leads just where the inner loop would go on to."""
        pairs = ((self.strides[i], inner.strides[i]) for i in streams or range(len(self.strides)))
        return self.is_reduction == inner.is_reduction and all(
            isinstance(own, int) and isinstance(step, int) and own == _times(step, inner.size)
            for own, step in pairs
        )


def _times(step: int, size: Dim) -> int | None:
    return step * size if isinstance(size, int) else 0 if step == 0 else None


class Nest(NamedTuple):
    """An op as flat memories and strided loops.

    Offsets and strides are listed for each operand, then for each loop counter that the body reads.
    """

    memories: list[Value]
    offsets: list[Dim]
    loops: list[Loop]
    counters: list[int]


def flatten(b: Builder, value: Value, element: Type | None = None) -> tuple[Value, list[Dim]]:
    """Gives a flat view of a memref, and its strides.

    The view has the type `element` if that is given. The strides count the memref's own elements.
    """
    type = value.type
    assert isinstance(type, MemRefType)
    types = [MemRefType((DYNAMIC,), element or type.element), *[INDEX] * type.rank]
    memory, *strides = b.create(Flatten, [value], types).results
    pairs = zip(type.strides, strides, strict=True)
    return memory, [b.scalar(stride) if known == DYNAMIC else known for known, stride in pairs]


def nest_of(b: Builder, op: Structured) -> Nest:
    """Builds the nest of an op, whose maps must be linear."""
    flat = [flatten(b, value) if is_buffer(value) else (value, []) for value in op.operands]
    counters = sorted({index.loop for index in index_ops(op.body)})
    streams = [
        list(zip(operand_map.results, strides, strict=True))
        for operand_map, (_, strides) in zip(op.maps, flat, strict=True)
    ]
    streams += ([(dim(counter), 1)] for counter in counters)
    loops = [
        Loop(
            b.dim(*source),
            tuple(_weighted((x.coefficient(loop), step) for x, step in axes) for axes in streams),
            op.iterators[loop] == REDUCTION,
        )
        for loop, source in enumerate(op.loop_sources())
    ]
    offsets = [_weighted((place.constant, step) for place, step in axes) for axes in streams]
    return Nest([memory for memory, _ in flat], offsets, _merged(loops), counters)


def _weighted(terms: Iterable[tuple[int, Dim]]) -> Dim:
    return sum(stride * factor for factor, stride in terms if factor)


def _merged(loops: Sequence[Loop]) -> list[Loop]:
    """Orders the loops, and merges neighbours that can be one.

    Parallel loops come first, by falling stride. Reductions follow in their own order, which may
    matter.
    """
    running = [loop for loop in loops if loop.size != 1]
    parallel = [loop for loop in running if not loop.is_reduction]
    parallel.sort(key=lambda loop: -sum(map(guess, loop.strides)))
    merged: list[Loop] = []
    for loop in (*parallel, *(loop for loop in running if loop.is_reduction)):
        if merged and merged[-1].continues(loop):
            loop = loop._replace(size=merged.pop().size * loop.size)
        merged.append(loop)
    return merged
