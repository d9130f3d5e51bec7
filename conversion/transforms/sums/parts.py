"""A structured op over a part of one of its reduction loops."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from conversion.dialects.linalg import Structured
from conversion.dialects.linalg_named import Named
from conversion.emit import Builder, Dim, clamp, minimum
from conversion.ir import AffineExpr, AffineMap, Value
from conversion.ir.affine import dim
from conversion.transforms.generics import with_loops


class Span(NamedTuple):
    start: Dim
    size: Dim


def _uses(place: AffineExpr, loop: int) -> bool:
    return any(variable.position == loop for variable in place.variables())


def _places(op: Structured, loop: int) -> list[AffineExpr]:
    return [place for m in op.maps for place in m.results if _uses(place, loop)]


def slides(op: Structured, loop: int) -> bool:
    """Whether a loop is only a part of some index, as that within a window is."""
    return any(place.dim is None for place in _places(op, loop))


def can_slice(op: Structured, loop: int) -> bool:
    """Whether a part of the loop can start at an offset that is known only at run time."""
    return all(place.is_increasing for place in _places(op, loop))


def inputs_for(
    b: Builder, op: Structured, loop: int, span: Span
) -> tuple[list[Value], list[AffineMap]]:
    """The inputs as far as a part of one loop reads them, with their maps."""
    sizes = [span.size if i == loop else b.dim(*x) for i, x in enumerate(op.loop_sources())]
    inputs, maps = [], []
    for value, input_map in zip(op.inputs, op.maps, strict=False):
        places = list(input_map.results)
        for axis, place in enumerate(input_map.results):
            if place.dim == loop:
                value = b.slice_along(value, axis, *span)
            elif _uses(place, loop) and place.is_increasing:
                extent = b.dim(value, axis)  # an empty part may begin past it
                start = minimum(span.start * place.coefficient(loop), extent)
                length = clamp(0, place.span(sizes)[1] + 1, extent - start)
                value = b.slice_along(value, axis, start, length)
            elif _uses(place, loop):
                places[axis] = place.evaluate(_moved([*map(dim, range(len(sizes)))], loop, span))
        inputs.append(value)
        maps.append(AffineMap.of(len(sizes), places))
    return inputs, maps


def part_of(b: Builder, op: Structured, loop: int, span: Span) -> list[Value]:
    """The op's results, if it ran over only a part of one loop."""
    inputs, maps = inputs_for(b, op, loop, span)
    operands = [*inputs, *(_refilled(b, output) for output in op.outputs)]
    if isinstance(op, Named):
        copy = b.insert(op.clone())
        copy.set_operands(operands)
        return copy.results
    maps += op.output_maps
    return with_loops(
        b, op, operands, maps, op.reductions, lambda at: _moved(at, loop, span)
    ).results


def _moved(counters: Sequence[Any], loop: int, span: Span) -> list[Any]:
    return [x + span.start if i == loop else x for i, x in enumerate(counters)]


def _refilled(b: Builder, output: Value) -> Value:
    """A fresh copy of an output that is a fill, since a compiler merges a fill into the next op."""
    filler = b.splat_value(output)
    return output if filler is None else b.cast(b.full(b.shape(output), filler), output.type)
