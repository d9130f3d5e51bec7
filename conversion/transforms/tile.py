"""Splits a structured op into loops over tiles of itself."""

from collections.abc import Sequence
from typing import NamedTuple

from conversion.dialects import affine, scf
from conversion.dialects.linalg import Structured, index_ops
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.tensors import surely_divides
from conversion.ir import AffineMap, Operation, Value
from conversion.ir.affine import as_expr, dim
from conversion.rewrite.rules import require


class Tiled(NamedTuple):
    op: Structured
    loops: dict[int, scf.For]  # by the loop of the op that each one steps through


def tile(op: Structured, sizes: Sequence[int | Value], interchange: Sequence[int] = ()) -> Tiled:
    """Tiles an op.

    A size of 0, or a missing one, leaves a loop whole. If it raises Refusal, it has changed
    nothing.
    """
    count = len(op.iterators)
    require(max(len(sizes), len(interchange)) <= count, f"too many tiles: the op has {count} loops")
    places = [place for operand_map in op.maps for place in operand_map.results]
    rises = all(x.is_increasing and x.constant >= 0 for x in places)
    require(rises, "one of its maps is not a sum of positive multiples of loops")
    b = Builder.ahead_of(op)
    extents = [b.dim(*source) for source in op.loop_sources()]
    steps = {loop: size for loop, size in enumerate(sizes) if size != 0}
    order = [loop for loop in (*interchange, *range(len(interchange), count)) if loop in steps]
    offsets: list[Dim] = [0] * count
    counts = list(extents)
    tiles: list[Structured] = []

    def nest(depth: int, outputs: Sequence[Value]) -> Sequence[Value]:
        if depth == len(order):
            tiles.append(tiled := _tile_at(b, op, outputs, offsets, counts))
            return _put_back(b, tiled, outputs, offsets, counts)
        loop = order[depth]
        step = b.as_dim(steps[loop])

        def body(counter: Scalar, *carried: Value) -> Sequence[Value]:
            offsets[loop], counts[loop] = counter, _tile_size(b, counter, extents[loop], step)
            return nest(depth + 1, carried)

        return b.for_range(0, extents[loop], body, outputs, step)

    results = nest(0, op.outputs)
    op.replace_with(results if op.results else ())
    around: list[Operation] = list(tiles[0].ancestors())[: len(order)]
    loops = [loop for loop in reversed(around) if isinstance(loop, scf.For)]
    return Tiled(tiles[0], dict(zip(order, loops, strict=True)))


def _tile_size(b: Builder, offset: Scalar, extent: Dim, step: Dim) -> Dim:
    if (isinstance(step, int) and step == 1) or surely_divides(step, extent):
        return step
    return b.as_dim(b.affine(affine.Min, [dim(1) - dim(0), dim(2)], [offset, extent, step]))


def _window(
    b: Builder, operand_map: AffineMap, offsets: Sequence[Dim], counts: Sequence[Dim]
) -> tuple[list[Dim], list[Dim]]:
    """The part of an operand that a tile reaches. The map's constants apply within it."""
    lasts = [dim(loop) - 1 for loop in range(len(counts))]
    starts = [b.affine(affine.Apply, [x - x.constant], offsets) for x in operand_map.results]
    sizes = [
        b.affine(affine.Apply, [as_expr(x.evaluate(lasts)) + 1], counts)
        for x in operand_map.results
    ]
    return b.dims([*starts]), b.dims([*sizes])


def _tile_at(
    b: Builder,
    op: Structured,
    outputs: Sequence[Value],
    offsets: Sequence[Dim],
    counts: Sequence[Dim],
) -> Structured:
    operands = [
        b.slice(value, *_window(b, operand_map, offsets, counts)) if value.type.rank else value
        for value, operand_map in zip((*op.inputs, *outputs), op.maps, strict=True)
    ]

    def shifted(*elements: Scalar) -> list[Scalar]:
        counters = [b.loop_index(loop) + offset for loop, offset in enumerate(offsets)]
        return b.inline(op.body, elements, counters)

    body = b.scalar_region(op.body.arg_types, shifted) if index_ops(op.body) else op.body
    inputs = operands[: len(op.inputs)]
    return b.structured(type(op), inputs, operands[len(inputs) :], op.attributes, [body])


def _put_back(
    b: Builder,
    tiled: Structured,
    outputs: Sequence[Value],
    offsets: Sequence[Dim],
    counts: Sequence[Dim],
) -> Sequence[Value]:
    if not tiled.results:
        return outputs
    return [
        b.insert_slice(result, output, _window(b, output_map, offsets, counts)[0])
        for result, output, output_map in zip(
            tiled.results, outputs, tiled.output_maps, strict=True
        )
    ]
