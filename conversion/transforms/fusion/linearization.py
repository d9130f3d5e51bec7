"""Fusion by linearization: a generic keeps its loops, and the reshape becomes part of a map."""

import math
from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic
from conversion.emit import Builder
from conversion.interfaces import shaped
from conversion.ir import AffineExpr, AffineMap, Value
from conversion.ir.affine import as_expr
from conversion.rewrite.rules import RuleSet, require
from conversion.transforms.fusion.reshapes import (
    Control,
    collapsed,
    expanded,
    first_that_folds,
    skip_unit_dim_reshape,
    sole_producer,
    wide_shape,
)
from conversion.transforms.generics import with_loops
from typeconv import DYNAMIC

_RESHAPES = tensor.CollapseShape, tensor.ExpandShape


def linearization_rules(control: Control = skip_unit_dim_reshape) -> RuleSet:
    rules = RuleSet()

    def folded_maps(op: Generic, position: int, reshape: shaped.Reshape) -> list[AffineMap]:
        require(control(reshape, op), "the control function vetoes it")
        require(op.library_call is None, "the generic names a library call")
        is_input, maps = position < len(op.inputs), list(op.maps)
        convert = _merged if reshape.expands == is_input else _split
        maps[position] = AffineMap.of(len(op.iterators), convert(reshape, maps[position].results))
        is_linear = all(place.is_linear for place in maps[position].results)
        require(is_input or is_linear, "the output's map would not be pure affine")
        bounded = {loop for operand_map in maps for loop in operand_map.dims}
        require(bounded >= set(range(len(op.iterators))), "the loop bounds could not be inverted")
        return maps

    @rules.rule(Generic)
    def fold_producer_reshape(op: Generic, b: Builder) -> Sequence[Value]:
        def fold(position: int) -> Sequence[Value]:
            reshape, operands = op.operands[position].producer, list(op.operands)
            assert isinstance(reshape, shaped.Reshape)
            maps, operands[position] = folded_maps(op, position, reshape), reshape.source
            return with_loops(b, op, operands, maps, op.reductions).results

        return first_that_folds(op, shaped.Reshape, fold)

    @rules.rule(*_RESHAPES)
    def fold_consumer_reshape(op: shaped.Reshape, b: Builder) -> Value:
        producer = sole_producer(op)
        maps, [output] = folded_maps(producer, len(producer.inputs), op), producer.outputs
        if isinstance(op, shaped.Expand):
            output = expanded(b, output, op.groups, b.dims(op.sizes))
        else:
            output = collapsed(b, output, op.groups)
        operands = [*producer.inputs, b.cast(output, op.result.type)]
        return with_loops(b, producer, operands, maps, producer.reductions).result

    return rules


def _stride(shape: Sequence[int], group: Sequence[int], axis: int) -> int:
    inner = [shape[other] for other in group if other > axis]
    require(DYNAMIC not in inner, "the map would need symbols for dynamic sizes")
    require(0 not in inner, "the tensor is empty")
    return math.prod(inner)


def _merged(reshape: shaped.Reshape, places: Sequence[AffineExpr]) -> list[AffineExpr]:
    """Converts indices in the expanded shape to indices in the collapsed one."""
    shape = wide_shape(reshape)
    return [
        sum((places[i] * _stride(shape, group, i) for i in group if shape[i] != 1), as_expr(0))
        for group in reshape.groups
    ]


def _split(reshape: shaped.Reshape, places: Sequence[AffineExpr]) -> list[AffineExpr]:
    """Converts indices in the collapsed shape to indices in the expanded one."""
    shape = wide_shape(reshape)
    split = [as_expr(0)] * len(shape)
    for group, place in zip(reshape.groups, places, strict=True):
        axes = [axis for axis in group if shape[axis] != 1] or group[:1]
        for axis in axes:
            quotient = place // _stride(shape, group, axis)
            split[axis] = quotient if axis == axes[0] else quotient % shape[axis]
    return split
