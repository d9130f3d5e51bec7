"""Convolution: one sum of products, whose maps slide over the padded input."""

from collections.abc import Sequence

from conversion.emit import Dim
from conversion.ir import AffineExpr, AffineMap, Value
from conversion.ir.affine import dim
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.convolution import AnyConvolution, Convolution
from hlo_frontend.dialect.windows import Window
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.contraction import contract
from hlo_frontend.lowering.movement import reversed_along
from hlo_frontend.lowering.quantized import Factors
from hlo_frontend.lowering.sizes import pairs_from
from hlo_frontend.lowering.windows import padded_for, window_place


@lowerings.rule(AnyConvolution)
def convolution(op: AnyConvolution, new: AnyConvolution, b: Rewriter) -> Value:
    """The loops are the result's axes, then the kernel's summed axes.

    A grouped convolution has one more loop, over the groups.
    """
    dims, rank, groups = op.dims, op.lhs.type.rank, op.feature_groups * op.batch_groups
    factors = Factors(b, op, new)
    lhs, rhs = factors.values
    padding = (
        op.padding
        if isinstance(op, Convolution)
        else pairs_from(b, op.operands[2], new.operands[2])
    )
    windows = op.windows(b.shape(rhs), padding)
    sizes = {
        dims.output_batch: b.dim(lhs, dims.input_batch) // op.batch_groups,
        dims.output_feature: b.dim(rhs, dims.kernel_output_feature),
    }
    for window, source, axis in zip(windows, dims.input_spatial, dims.output_spatial, strict=True):
        sizes[axis] = window.count(b.dim(lhs, source))
    shape = [sizes[axis] for axis in range(rank)]
    if 0 in shape or 0 in rhs.type.shape:
        return factors.result(b.full(shape, 0, factors.elements[-1]), dims.output_feature)

    sliding = dict(zip(dims.input_spatial, windows, strict=True))
    zero = b.constant(0, lhs.type.element)
    lhs = padded_for(b, lhs, zero, [sliding.get(axis, Window(1)) for axis in range(rank)])
    flags = zip(dims.kernel_spatial, op.reversal, strict=False)
    rhs = reversed_along(b, rhs, [axis for axis, is_reversed in flags if is_reversed])

    is_grouped = groups > 1
    group, first_sum = dim(dims.output_feature), rank + is_grouped
    own = [dim(axis + (is_grouped and axis >= dims.output_feature)) for axis in range(rank)]
    summed = sorted([dims.kernel_input_feature, *dims.kernel_spatial])
    kernel = {axis: dim(first_sum + i) for i, axis in enumerate(summed)}
    kernel[dims.kernel_output_feature] = own[dims.output_feature]
    image = {
        dims.input_batch: own[dims.output_batch],
        dims.input_feature: kernel[dims.kernel_input_feature],
    }
    for i, (axis, window) in enumerate(sliding.items()):
        image[axis] = window_place(
            window, own[dims.output_spatial[i]], kernel[dims.kernel_spatial[i]]
        )

    def grouped(value: Value, places: dict[int, AffineExpr], axis: int) -> tuple[Value, AffineMap]:
        ordered = [places[i] for i in range(rank)]
        if is_grouped:
            value = b.expand(value, _pairing(rank, axis), _split(b.shape(value), axis, groups))
            ordered.insert(axis, group)
        return value, AffineMap.of(first_sum + len(summed), ordered)

    lhs, lhs_map = grouped(
        lhs, image, dims.input_batch if op.batch_groups > 1 else dims.input_feature
    )
    rhs, rhs_map = grouped(rhs, kernel, dims.kernel_output_feature)
    maps = [lhs_map, rhs_map, AffineMap.projection(lhs_map.dim_count, range(first_sum))]
    shape = _split(shape, dims.output_feature, groups) if is_grouped else shape
    sums = contract(b, [lhs, rhs], factors.elements, maps, shape)
    if is_grouped:
        sums = b.collapse(sums, _pairing(rank, dims.output_feature))
    return factors.result(sums, dims.output_feature)


def _split(shape: Sequence[Dim], axis: int, groups: int) -> list[Dim]:
    return [*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :]]


def _pairing(rank: int, axis: int) -> list[range]:
    """The reassociation between a shape of `rank` axes and its split along `axis`."""
    return [range(i + (i > axis), i + (i >= axis) + 1) for i in range(rank)]
