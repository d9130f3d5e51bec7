"""A structured op over a part of its reduction loops."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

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


def _rises(place: AffineExpr) -> bool:
    return place.is_linear and all(factor > 0 for _, factor in place.terms)


def slides(op: Structured, loop: int) -> bool:
    """Whether a loop is only a part of some index, as that within a window is."""
    return any(place.dim is None for place in _places(op, loop))


def can_slice(op: Structured, loop: int) -> bool:
    """Whether a part of the loop may begin where only the run knows."""
    return all(map(_rises, _places(op, loop)))


def inputs_for(
    b: Builder, op: Structured, spans: Mapping[int, Span]
) -> tuple[list[Value], list[AffineMap]]:
    """The inputs as far as these parts of some loops read them, with their maps."""
    whole = [Span(0, b.dim(*source)) for source in op.loop_sources()]
    starts, sizes = zip(*(spans.get(loop, span) for loop, span in enumerate(whole)), strict=True)
    inputs, maps = [], []
    for value, input_map in zip(op.inputs, op.maps, strict=False):
        window, places = [Span(0, size) for size in b.shape(value)], list(input_map.results)
        is_cut = False
        for axis, place in enumerate(input_map.results):
            if not any(_uses(place, loop) for loop in spans):
                continue
            if place.dim is not None:
                window[axis], is_cut = spans[place.dim], True
            elif _rises(place):  # an empty part may begin past the end
                extent = window[axis].size
                start = minimum(place.evaluate(starts) - place.constant, extent)
                window[axis] = Span(start, clamp(0, place.span(sizes)[1] + 1, extent - start))
                is_cut = True
            else:
                places[axis] = place.evaluate([dim(i) + at for i, at in enumerate(starts)])
        offsets, lengths = [span.start for span in window], [span.size for span in window]
        inputs.append(b.slice(value, offsets, lengths) if is_cut else value)
        maps.append(AffineMap.of(input_map.dim_count, places))
    return inputs, maps


def part_of(
    b: Builder, op: Structured, spans: Mapping[int, Span], outputs: Sequence[Value]
) -> list[Value]:
    """Adds the terms within the spans to `outputs`."""
    inputs, maps = inputs_for(b, op, spans)
    outputs = [_refilled(b, output) for output in outputs]
    if isinstance(op, Named):
        copy = b.insert(op.clone())
        copy.set_operands([*inputs, *outputs])
        return copy.results

    def counters(at: Sequence[Dim]) -> list[Dim]:
        return [x + spans[loop].start if loop in spans else x for loop, x in enumerate(at)]

    operands = [*inputs, *outputs]
    return with_loops(b, op, operands, [*maps, *op.output_maps], op.reductions, counters).results


def _refilled(b: Builder, output: Value) -> Value:
    """A compiler merges a fill into the op that directly follows it."""
    filler = b.splat_value(output)
    return output if filler is None else b.cast(b.full(b.shape(output), filler), output.type)
