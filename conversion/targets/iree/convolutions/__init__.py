"""Each convolution in the form that IREE runs fastest.

IREE vectorises one with its channels last, if the sizes suit its tiles. It runs most others an
element at a time, and fails on some. A plain matrix product is twice as quick again, which pays for
gathering the windows unless there are few filters. A depthwise one is quickest as elementwise code.
"""

from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Structured
from conversion.emit import Builder
from conversion.ir import AffineMap
from conversion.targets.iree.convolutions.forms import (
    as_product,
    as_shifted_sum,
    with_channels_last,
)
from conversion.targets.iree.convolutions.nest import Nest, is_convolution

_VECTOR, _TILE_WIDTH = 8, 4
_FEW_FILTERS = 16
_MOST_UNROLLED = 49
_MANY_GATHERED, _MOST_GATHERED = 6_000_000, 1 << 28
"""Thresholds on the number of elements in all the gathered windows."""


def reshape_convolutions(module: Module) -> None:
    for op in module.skim():
        if isinstance(op, Structured) and is_convolution(op):
            nest, b = Nest(op), Builder.ahead_of(op)
            if _is_best_as_it_is(nest):
                continue
            if _is_best_unrolled(nest):
                op.replace_with([as_shifted_sum(b, nest)])
            elif _is_best_direct(nest):
                op.replace_with([with_channels_last(b, nest)])
            elif nest.filters and nest.gathered_size <= _MOST_GATHERED:
                op.replace_with([as_product(b, nest)])


def _is_best_as_it_is(nest: Nest) -> bool:
    """Whether it is pointwise or depthwise, with its channels last.

    Reshapes would then only keep IREE from fusing.
    """
    image, kernel = (_moving(nest.maps[i]) for i in (nest.image, nest.kernel))
    if not (kernel.is_projected_permutation and kernel.results and nest.outputs):
        return False
    if nest.is_depthwise:
        return {image.dims[-1], kernel.dims[-1], nest.outputs[-1]} == set(nest.groups)
    is_pointwise = nest.summed == nest.channels == list(image.dims[-1:])
    return is_pointwise and nest.outputs[-1] in nest.filters


def _moving(places: AffineMap) -> AffineMap:
    return AffineMap.of(places.dim_count, [x for x in places.results if any(x.variables())])


def _is_best_unrolled(nest: Nest) -> bool:
    """Whether to write it as a sum of shifted slices.

    Each slice must be a box, whose rows IREE can load as vectors.
    """
    if nest.filters or not nest.outputs or any(nest.sizes[loop] < 0 for loop in nest.summed):
        return False
    for places in nest.maps[:2]:
        steps = [[place.coefficient(loop) for loop in nest.outputs] for place in places.results]
        lines = *steps, *zip(*steps, strict=True)
        is_box = all(min(line) >= 0 and len(line) - line.count(0) <= 1 for line in lines)
        if not (is_box and all(place.is_linear for place in places.results)):
            return False
    image = nest.maps[nest.image]
    row = [place for place in image.results if any(place.variables())][-1:]
    is_contiguous = [place.coefficient(nest.outputs[-1]) for place in row] == [1]
    return is_contiguous and nest.size(nest.summed) <= _MOST_UNROLLED


def _is_best_direct(nest: Nest) -> bool:
    if nest.is_depthwise:
        return True
    if not nest.is_plain_2d:
        return False
    filters, width = nest.size(nest.filters), nest.sizes[nest.windows[-1].position]
    fits_tiles = (
        width > 0 and width % _TILE_WIDTH == 0 and 0 in (filters // _VECTOR, filters % _VECTOR)
    )
    is_small = filters <= _FEW_FILTERS or nest.size(nest.channels) < _VECTOR
    return fits_tiles and (is_small or nest.gathered_size > _MANY_GATHERED)
