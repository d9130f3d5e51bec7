"""Quantized ops that no lowering takes directly: they dequantize, work on floats, and quantize."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.rules import RuleSet, require
from hlo_frontend.dialect import algebra, movement
from hlo_frontend.dialect.base import HloOp
from hlo_frontend.dialect.elementwise import (
    BitcastConvert,
    Elementwise,
    UniformDequantize,
    UniformQuantize,
)
from hlo_frontend.dialect.indexing import AnyGather
from typeconv import QuantizedType, Type

quantized_rules = RuleSet()

_COMPUTING = algebra.BatchNorm, algebra.Cholesky, algebra.TriangularSolve, movement.AnyIota
_MOVING = (
    AnyGather, movement.AnyBroadcast, movement.AnyPad, movement.AnyReshape, movement.Concatenate,
    movement.RealDynamicSlice, movement.Reverse, movement.Slice, movement.Transpose,
    movement.Windowed,
)  # fmt: skip


def _expressed(type: Type) -> Type:
    element = type.element
    return type.with_element(element.expressed) if isinstance(element, QuantizedType) else type


def _needs_floats(op: HloOp) -> bool:
    elements = (type.element for type in (*op.operand_types, *op.result_types))
    quantized = [element for element in elements if isinstance(element, QuantizedType)]
    if isinstance(op, Elementwise):  # the scalar table handles a single scale
        return not isinstance(op, BitcastConvert) and any(x.axis is not None for x in quantized)
    if isinstance(op, movement.Reverse):
        return any(x.axis in op.axes for x in quantized)
    meanings = {(x.scales, x.zero_points) for x in quantized}
    return len(meanings) > isinstance(op, _MOVING)


@quantized_rules.rule(Elementwise, *_COMPUTING, *_MOVING)
def through_floats(op: HloOp, b: Builder) -> Sequence[Value]:
    require(_needs_floats(op), "it can work on the stored integers")
    operands = [
        x if _expressed(x.type) is x.type else b.emit(UniformDequantize, [x], _expressed(x.type))
        for x in op.operands
    ]
    attributes = {key: x for key, x in op.attributes.items() if key != "compare_type"}
    plain = b.create(type(op), operands, map(_expressed, op.result_types), attributes)
    return [
        x if x.type is wanted else b.emit(UniformQuantize, [x], wanted)
        for x, wanted in zip(plain.results, op.result_types, strict=True)
    ]
