"""How a product is cut into tasks, blocks and tiles, to suit the registers and the caches."""

from typing import NamedTuple

from conversion.codegen.kernels.products.arithmetic import Arithmetic
from conversion.codegen.kernels.products.form import Product
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.strides import guess
from conversion.codegen.kernels.tasks import ceil_div, task_count
from conversion.emit import Dim, clamp, maximum, minimum, where
from conversion.emit.tensors import product as product_of_all
from conversion.emit.tensors import surely_divides

BLOCK_BYTES = 1 << 18
LINE_BYTES = 1 << 11
"""The most bytes of one row in a block. The rows of a tile should stay in the L1 cache."""

MOST_COLUMNS = 256
_FEWEST_TILES = 12
"""The fewest tiles that are worth a task, since each task packs its own copy of the block."""


class Tiling(NamedTuple):
    """What the code of the kernel depends on. Products of many sizes have the same."""

    lanes: int
    vectors: int  # across a tile
    height: int  # of a tile
    most_depth: int
    packs_lines: bool
    lines_lie_across: bool  # each step of a row is in another cache line
    fills_words: bool  # the depth is a whole number of words
    is_shallow: bool  # one block covers all of the depth


class Counts(NamedTuple):
    """What the code takes as arguments."""

    deep: Dim  # the depth of a block
    panel_words: Dim
    panels: Dim
    tiles: Dim
    blocks: Dim  # of panels
    groups: Dim  # of tiles


class Plan(NamedTuple):
    product: Product  # turned so that its columns suit vectors
    tiling: Tiling
    counts: Counts
    tasks: Dim


def plan_for(b: KernelBuilder, product: Product, arithmetic: Arithmetic) -> Plan:
    size, parts, registers = (
        arithmetic.word.element_bytes,
        arithmetic.parts,
        b.machine.vector_registers,
    )
    lanes = b.machine.vector_bytes // size

    def merit(p: Product) -> float:
        """Scores an orientation. The columns should fill their vectors, and be contiguous."""
        words = guess(p.columns.size) * parts
        in_order = (p.columns.stride(p.out) == 1) + p.panel.runs_along(p.columns.stride) / 2
        return words / (-(-words // lanes) * lanes) * (1 + in_order)

    p = max(product, product.turned, key=merit)
    vectors = _even_part(-(-guess(p.columns.size) * parts // lanes), registers // 8)
    height = _even_part(guess(p.rows.size), min(8, registers * 3 // 4 // vectors))
    words, deep = lanes * vectors, LINE_BYTES // size // parts * arithmetic.together
    most_depth = deep
    if isinstance(depth := p.depth.size, int):
        deep = max(1, min(_even_part(-(-max(depth, 1) // lanes), deep // lanes) * lanes, depth))
    panel_words = guess(arithmetic.steps_for(deep)) * words
    panels, tiles = ceil_div(p.columns.size, words // parts), ceil_div(p.rows.size, height)
    most_panels = min(BLOCK_BYTES // size // panel_words, MOST_COLUMNS // words)
    step = guess(p.depth.loops[-1].strides[p.line.streams[0]])
    lie_across = step > 16 and guess(p.columns.size) > words
    packs = type(arithmetic) is not Arithmetic or not p.line.is_stored or lie_across
    fills_words = arithmetic.together == 1 or surely_divides(arithmetic.together, depth)
    tiling = Tiling(
        lanes, vectors, height, most_depth, packs, lie_across, fills_words, deep == depth
    )
    blocks, groups, tasks = _shares(p, panels, tiles, most_panels, b.machine.threads)
    return Plan(p, tiling, Counts(deep, panel_words, panels, tiles, blocks, groups), tasks)


def _shares(
    p: Product, panels: Dim, tiles: Dim, most_panels: int, threads: int
) -> tuple[Dim, Dim, Dim]:
    """Gives the numbers of blocks, groups and tasks.

    Each thread should get equally many tasks, and enough of them to even out delays.
    """
    work = product_of_all(axis.size for axis in (p.batch, p.rows, p.columns, p.depth))
    tasks = minimum(task_count(work // 4), 4 * threads)
    wanted = ceil_div(tasks, maximum(p.batch.size, 1))
    blocks = ceil_div(panels, most_panels)
    groups = clamp(1, ceil_div(wanted, maximum(blocks, 1)), maximum(tiles // _FEWEST_TILES, 1))
    blocks = maximum(blocks, ceil_div(wanted, groups))
    blocks = minimum(where(blocks > 1, ceil_div(blocks, threads) * threads, blocks), panels)
    return blocks, groups, where(tasks > 1, clamp(1, p.batch.size * blocks * groups, 16 * tasks), 1)


def _even_part(size: int, most: int) -> int:
    """The smallest part size that splits `size` into no more parts than `most` does."""
    return -(-size // -(-size // most))
