"""Cuts independent iterations into tasks for the thread pool."""

from collections.abc import Callable, Sequence

from conversion.codegen.kernels.strides import guess
from conversion.emit import Builder, Dim, Scalar, clamp, maximum, minimum
from conversion.emit.tensors import product, surely_divides

GRAIN = 1 << 15
"""The least work worth a task, in scalar operations that vectorise."""

MOST_TASKS = 128

Span = tuple[Dim, Dim]
"""A start and a stop."""


def ceil_div(size: Dim, part: Dim) -> Dim:
    return (size + part - 1) // part


def task_count(work: Dim) -> Dim:
    return clamp(1, work // GRAIN, MOST_TASKS)


def in_tasks(
    b: Builder,
    sizes: Sequence[Dim],
    wanted: Dim,
    body: Callable[[list[Span]], object],
    multiples: Sequence[int] = (),
) -> None:
    """Runs `body` on a span of each loop. Outer loops are cut first, each at its `multiples`."""
    blocks: list[Dim] = []
    counts: list[Dim] = []
    for position, size in enumerate(sizes):
        if wanted == 1 or (position and not isinstance(wanted, int) and guess(sizes[0]) > 16):
            break
        multiple = multiples[position] if multiples else 1
        blocks.append(maximum(ceil_div(ceil_div(size, multiple), wanted), 1) * multiple)
        counts.append(ceil_div(size, blocks[-1]))
        wanted = maximum(wanted // maximum(counts[-1], 1), 1)
    whole: list[Span] = [(0, size) for size in sizes]

    def task(index: Scalar) -> None:
        spans = list(whole)
        for position in reversed(range(len(blocks))):
            size, block, count = sizes[position], blocks[position], counts[position]
            start, index = (index.rem(count) if position else index) * block, index / count
            is_even = surely_divides(block, size)
            if count != 1:
                spans[position] = start, start + block if is_even else minimum(start + block, size)
        body(spans)

    if (total := product(counts)) == 1:
        body(whole)
    else:
        b.parallel(total, task)


def block_size(start: Dim, block: int, stop: Dim, *, origin: Dim = 0) -> Dim:
    """The size of the block at `start`, where blocks run from `origin` to `stop`.

    It is static if all blocks are equally long.
    """
    if isinstance(stop, int) and isinstance(origin, int):
        size = stop - origin
        if size % block == 0 or size < block:
            return min(size, block)
    return minimum(stop - start, block)
