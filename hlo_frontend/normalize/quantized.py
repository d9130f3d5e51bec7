"""Quantized ops that no lowering takes directly: they dequantize, work on floats, and quantize."""

from collections.abc import Sequence

from conversion.emit import Builder
from conversion.ir import Value
from conversion.rewrite.rules import RuleSet, require
from hlo_frontend.dialect.algebra import BatchNorm, Cholesky, TriangularSolve
from hlo_frontend.dialect.base import HloOp, quantized_axis
from hlo_frontend.dialect.elementwise import Add, UniformDequantize, UniformQuantize
from hlo_frontend.dialect.movement import AnyIota
from typeconv import QuantizedType, Type

quantized_rules = RuleSet()


def _expressed(type: Type) -> Type:
    element = type.element
    return type.with_element(element.expressed) if isinstance(element, QuantizedType) else type


def _needs_floats(op: HloOp) -> bool:
    types = *op.operand_types, *op.result_types
    if isinstance(op, Add):  # the scalar table handles a single scale
        return any(quantized_axis(type) is not None for type in types)
    return any(isinstance(type.element, QuantizedType) for type in types)


@quantized_rules.rule(Add, BatchNorm, Cholesky, TriangularSolve, AnyIota)
def through_floats(op: HloOp, b: Builder) -> Sequence[Value]:
    require(_needs_floats(op), "it can work on the stored integers")
    operands = [
        x if _expressed(x.type) is x.type else b.emit(UniformDequantize, [x], _expressed(x.type))
        for x in op.operands
    ]
    plain = b.create(type(op), operands, map(_expressed, op.result_types), op.attributes)
    return [
        x if x.type is wanted else b.emit(UniformQuantize, [x], wanted)
        for x, wanted in zip(plain.results, op.result_types, strict=True)
    ]
