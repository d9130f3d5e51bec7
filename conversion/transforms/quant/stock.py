"""MLIR's own expansions: arithmetic on whole tensors, wherever one scale serves all elements."""

from collections.abc import Callable
from typing import NamedTuple

from conversion.dialects import arith, quant, tensor
from conversion.emit import Builder, Scalar
from conversion.ir import DenseElements, Operation, Value
from conversion.rewrite.rules import RuleSet
from conversion.transforms.quant.casts import (
    cast_rules,
    is_narrowed,
    per_axis,
    quantized_element,
    storage_of,
)
from typeconv import DYNAMIC, QuantizedType, TensorType, Type
from typeconv.rules import without_sign

stock_rules = RuleSet() + cast_rules


@stock_rules.rule(quant.Quantize)
def quantize_as_stock(op: quant.Quantize, b: Builder) -> Value:
    type = quantized_element(op, op.result.type)
    storage, is_unsigned = without_sign(type.storage), type.storage.is_unsigned

    def formula(x: _Whole, scale: Value, zero_point: Value | None) -> Value:
        x = x.then(arith.DivF, scale)
        if zero_point is not None:
            x = x.then(arith.AddF, x.at(zero_point).to_float(type).value)
        x = x.then(arith.FPToUI if is_unsigned else arith.FPToSI, element=storage)
        if is_narrowed(type):
            low, high = (x.constant(n, storage) for n in (type.storage_min, type.storage_max))
            x = x.then(arith.MaxUI if is_unsigned else arith.MaxSI, low)
            x = x.then(arith.MinUI if is_unsigned else arith.MinSI, high)
        return x.value

    return b.emit(
        quant.StorageCast, [_as_stock(b, formula, op.source, type, storage)], op.result.type
    )


@stock_rules.rule(quant.Dequantize)
def dequantize_as_stock(op: quant.Dequantize, b: Builder) -> Value:
    type = quantized_element(op, op.source.type)

    def formula(x: _Whole, scale: Value, zero_point: Value | None) -> Value:
        x = x.to_float(type)
        if zero_point is not None:
            x = x.then(arith.SubF, x.at(zero_point).to_float(type).value)
        return x.then(arith.MulF, scale).value

    return _as_stock(b, formula, storage_of(b, op.source, type), type, type.expressed)


class _Whole(NamedTuple):
    """A scalar or a tensor, to which elementwise ops apply as a whole."""

    b: Builder
    value: Value

    def at(self, value: Value) -> "_Whole":
        return _Whole(self.b, value)

    def then(self, kind: type[Operation], *others: Value, element: Type | None = None) -> "_Whole":
        type = self.value.type.with_element(element or self.value.type.element)
        return self.at(self.b.emit(kind, [self.value, *others], type))

    def to_float(self, type: QuantizedType) -> "_Whole":
        return self.then(arith.cast_between(type.storage, type.expressed), element=type.expressed)

    def constant(self, number: float, element: Type) -> Value:
        b, like = self.b, self.value.type
        if isinstance(like, TensorType) and like.is_static:
            return b.materialize(DenseElements.of([number], element, like.shape))
        scalar = b.constant(number, element).value
        if not isinstance(like, TensorType):
            return scalar
        axes = [axis for axis, size in enumerate(like.shape) if size == DYNAMIC]
        sizes = [b.index(b.dim(self.value, axis)) for axis in axes]
        return b.emit(tensor.Splat, [scalar, *sizes], like.with_element(element))


def _as_stock(
    b: Builder,
    formula: Callable[[_Whole, Value, Value | None], Value],
    source: Value,
    type: QuantizedType,
    element: Type,
) -> Value:
    storage = without_sign(type.storage)
    if type.axis is None:
        whole, [zero_point] = _Whole(b, source), type.zero_points
        scale = whole.constant(type.scales[0], type.expressed)
        return formula(whole, scale, whole.constant(zero_point, storage) if zero_point else None)

    def body(x: Scalar, scale: Scalar, zero_point: Scalar) -> Scalar:
        return b.scalar(formula(_Whole(b, x.value), scale.value, zero_point.value))

    return per_axis(b, body, source, type, storage, element)
