"""A convolution rebuilt: with its channels last, as a sum of slices, or as a matrix product."""

import itertools
from collections.abc import Sequence

from conversion.dialects import arith
from conversion.emit import Builder, Dim, Scalar
from conversion.emit.tensors import product
from conversion.interfaces.layouts import consecutive_groups
from conversion.ir import AffineMap, Region, Value
from conversion.ir.affine import dim
from conversion.targets.iree.convolutions.nest import Nest
from conversion.targets.iree.dispatch import unfused

_VECTOR = 8

Axes = Sequence[Sequence[int]]
"""For each axis of a tensor, the loops that run along it."""


def with_channels_last(b: Builder, nest: Nest) -> Value:
    positions, taps = [x.position for x in nest.windows], [x.tap for x in nest.windows]
    outputs = nest.batch + positions + nest.groups + nest.filters
    loops = outputs + taps + nest.channels
    kernel_loops = taps + nest.channels + nest.groups + nest.filters

    source, places = nest.op.operands[nest.image], _renumbered(nest.maps[nest.image], loops)
    plain = nest.maps[nest.image].dims.index
    axes = [*map(plain, nest.batch), *(x.axis for x in nest.windows)]
    axes += map(plain, nest.groups + nest.channels)
    image = b.drop_unit_axes(source, set(range(source.type.rank)).difference(axes))
    if axes != sorted(axes):
        image = unfused(b, b.transpose(image, [sorted(axes).index(axis) for axis in axes]))

    kernel = _gathered(b, nest, nest.kernel, [[x] for x in kernel_loops])
    start = _gathered(b, nest, 2, [[x] for x in outputs])
    maps = [
        AffineMap.of(len(loops), [places.results[axis] for axis in axes]),
        *(AffineMap.projection(len(loops), map(loops.index, x)) for x in (kernel_loops, outputs)),
    ]
    body, reductions = _body(nest, nest.image), range(len(outputs), len(loops))
    [result] = b.generic([image, kernel], [start], maps, body, reductions)
    return _restored(b, nest, result, [[x] for x in outputs])


def as_shifted_sum(b: Builder, nest: Nest) -> Value:
    """Builds one elementwise op, which reads a slice of each input for each tap of the window."""
    op, taps = nest.op, nest.summed
    inputs, maps = [], []
    for tap in itertools.product(*(range(nest.sizes[loop]) for loop in taps)):
        for value, places in zip(op.inputs, nest.maps, strict=False):
            sliced, loops = _at_tap(b, nest, value, places, dict(zip(taps, tap, strict=True)))
            inputs.append(sliced)
            maps.append(AffineMap.projection(len(nest.outputs), map(nest.outputs.index, loops)))

    def add_all(*elements: Scalar) -> Scalar:
        *factors, total = elements
        for pair in zip(factors[::2], factors[1::2], strict=True):
            [total] = b.inline(op.body, [*pair, total])
        return total

    axes, identity = [[x] for x in nest.outputs], AffineMap.identity(len(nest.outputs))
    inputs.append(_gathered(b, nest, 2, axes))
    shape = _sizes(b, nest, nest.outputs)
    result = b.map(inputs, op.result.type.element, add_all, shape=shape, maps=[*maps, identity])
    return _restored(b, nest, result, axes)


def _at_tap(
    b: Builder, nest: Nest, value: Value, places: AffineMap, tap: dict[int, int]
) -> tuple[Value, list[int]]:
    """The slice that is read while the summed loops stand still, and the loop along each axis."""
    offsets = places.evaluate([tap.get(loop, 0) for loop in range(places.dim_count)])
    moving = {
        axis: (loop, place.coefficient(loop))
        for axis, place in enumerate(places.results)
        for loop in nest.outputs
        if place.coefficient(loop)
    }
    axes = range(len(offsets))
    sizes = [_sizes(b, nest, moving[axis][:1])[0] if axis in moving else 1 for axis in axes]
    strides = [moving[axis][1] if axis in moving else 1 for axis in axes]
    sliced = b.slice(value, offsets, sizes, strides, drop=set(axes).difference(moving))
    return sliced, [loop for loop, _ in moving.values()]


def as_product(b: Builder, nest: Nest) -> Value:
    """Builds the convolution as a matrix product of its gathered windows.

    The columns are the side that fills IREE's vectors or, on a tie, the one that comes last in the
    result, which saves a transpose.
    """

    def merit(columns: list[int]) -> tuple[int, bool]:
        return min(nest.size(columns), _VECTOR), nest.outputs[-1] in columns

    sides = [(nest.image, nest.places), (nest.kernel, nest.filters)]
    (lhs, rows), (rhs, columns) = sorted(sides, key=lambda side: merit(side[1]))
    batch, summed = nest.groups, nest.summed
    loops = [group for group in (batch, rows, columns, summed) if group]
    layouts = [
        [group for group in layout if group]
        for layout in ((batch, rows, summed), (batch, summed, columns), (batch, rows, columns))
    ]
    *inputs, start = (
        _gathered(b, nest, *pair) for pair in zip((lhs, rhs, 2), layouts, strict=True)
    )
    maps = [AffineMap.projection(len(loops), map(loops.index, layout)) for layout in layouts]
    reductions = [len(loops) - 1] if summed else []
    [result] = b.generic(inputs, [start], maps, _body(nest, lhs), reductions)
    return _restored(b, nest, result, layouts[2])


def _body(nest: Nest, first: int) -> Region:
    """A copy of the body with input `first` as its first argument and its left factor.

    IREE takes the left factor for the rows.
    """
    body = nest.op.body.clone()
    if first:
        body.args[:2] = body.args[1::-1]
        for op in body:
            if isinstance(op, arith.MulF | arith.MulI):
                op.set_operands(op.operands[::-1])
    return body


def _renumbered(places: AffineMap, loops: Sequence[int]) -> AffineMap:
    counters = [dim(loops.index(x)) if x in loops else 0 for x in range(places.dim_count)]
    return AffineMap.of(len(loops), places.evaluate(counters))


def _sizes(b: Builder, nest: Nest, loops: Sequence[int]) -> list[Dim]:
    sources = nest.op.loop_sources()
    return [b.dim(*sources[loop]) for loop in loops]


def _gathered(b: Builder, nest: Nest, position: int, axes: Axes) -> Value:
    """Gathers what the loops read of an operand into a tensor with the given axes."""
    value, places = nest.op.operands[position], nest.maps[position]
    if (splat := b.splat_value(value)) is not None:
        return b.full([product(_sizes(b, nest, group)) for group in axes], splat)
    loops = [loop for group in axes for loop in group]
    units = [axis for axis, size in enumerate(value.type.shape) if size == 1]
    kept = [place for axis, place in enumerate(places.results) if axis not in units]
    places = _renumbered(AffineMap.of(places.dim_count, kept), loops)
    copy = b.rearrange(b.drop_unit_axes(value, units), _sizes(b, nest, loops), places)
    collapsed = b.collapse(copy, consecutive_groups(map(len, axes)))
    return collapsed if places.is_identity else unfused(b, collapsed)


def _restored(b: Builder, nest: Nest, result: Value, axes: Axes) -> Value:
    """The result in the layout that the op had."""
    loops, type = [loop for group in axes for loop in group], nest.op.result.type
    if loops != nest.outputs:
        result = unfused(b, result)
    result = b.expand(result, consecutive_groups(map(len, axes)), _sizes(b, nest, loops))
    result = b.transpose(result, [loops.index(loop) for loop in nest.outputs])
    units = [axis for axis, loop in enumerate(nest.maps[2].dims) if loop is None]
    return b.cast(b.add_unit_axes(result, units), type)
