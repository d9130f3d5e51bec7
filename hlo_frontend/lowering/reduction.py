"""Reductions by a region."""

from collections.abc import Sequence

from conversion.emit import Dim, Scalar
from conversion.ir import AffineMap, Region, Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.base import other_axes
from hlo_frontend.dialect.elementwise import Add, Multiply
from hlo_frontend.dialect.reduction import Reduce, applied_op, applying
from hlo_frontend.lowering.base import (
    accumulator_for,
    apply_region,
    cached_body,
    converted_to,
    lowerings,
    region_key,
    requantized,
    stored,
)
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.wide_sums import with_wide_sums
from typeconv import Type


def widened_reducer(reducer: Region) -> Region:
    """The reducer, with its plain sums or its one product of narrow floats done in f32."""
    kind, element = applied_op(reducer), reducer.args[0].type.element
    wide = accumulator_for(element)
    if kind is None:
        return with_wide_sums(reducer)
    return applying(kind, wide) if kind in (Add, Multiply) and wide is not element else reducer


def reduce_by_region(
    b: Rewriter,
    reducer: Region,
    elements: Sequence[Type],
    inputs: Sequence[Value],
    initials: Sequence[Value],
    maps: Sequence[AffineMap],
    shape: Sequence[Dim],
) -> list[Value]:
    """Combines over the loops that the last map, the results', leaves out.

    `elements` are the original types of the inputs to combine. Further inputs only give loops
    their sizes.
    """
    count, wide = len(elements), widened_reducer(reducer)
    totals = [stored(type.element) for type in wide.arg_types[:count]]

    def combine(*scalars: Scalar) -> list[Scalar]:
        return apply_region(b, wide, [*scalars[-count:], *map(convert, scalars[:count], totals)])

    types = [*elements, *(value.type.element for value in inputs[count:]), *totals]
    body = cached_body(b, (region_key(wide), *types), types, combine)
    outputs = [
        b.full(shape, convert(b.extract(initial, (), element), total))
        for initial, element, total in zip(initials, elements, totals, strict=True)
    ]
    reductions = [loop for loop in range(maps[0].dim_count) if loop not in maps[-1].dims]
    results = b.generic(inputs, outputs, [*maps[:-1], *[maps[-1]] * count], body, reductions)
    return [
        converted_to(b, result, total, stored(declared.element))
        for result, total, declared in zip(results, totals, reducer.arg_types, strict=False)
    ]


@lowerings.rule(Reduce, repeatable=True)
def reduce(op: Reduce, new: Reduce, b: Rewriter) -> list[Value]:
    inputs, initials, elements = requantized(b, op.operands, new.operands, op.body)
    rank = inputs[0].type.rank
    kept = other_axes(rank, op.axes)
    maps = [*[AffineMap.identity(rank)] * len(inputs), AffineMap.projection(rank, kept)]
    shape = [b.dim(inputs[0], axis) for axis in kept]
    return reduce_by_region(b, op.body, elements, inputs, initials, maps, shape)
