"""The expansions that can round and saturate as StableHLO does."""

from functools import partial

from conversion.dialects import quant
from conversion.emit import Builder, Scalar, clamp
from conversion.emit.functions import round_even, saturate, widened
from conversion.ir import Value
from conversion.rewrite.rules import RuleSet
from conversion.transforms.quant.casts import (
    Formula,
    cast_rules,
    is_narrowed,
    per_axis,
    quantized_element,
    shaped_like,
    storage_of,
)
from typeconv import I32, I64, QuantizedType, TensorType, Type


def zero_point_type(type: QuantizedType) -> Type:
    """An integer type that holds the difference of any two stored values."""
    return I32 if type.width < 32 else I64


def quantize_element(
    type: QuantizedType,
    x: Scalar,
    scale: Scalar,
    zero_point: Scalar,
    *,
    round_half_even: bool = True,
    saturating: bool = True,
) -> Scalar:
    x = widened(x / scale + zero_point.to(x.type))
    x = round_even(x) if round_half_even else x
    stored = saturate(x, type.storage) if saturating else x.to(type.storage)
    return clamp(type.storage_min, stored, type.storage_max) if is_narrowed(type) else stored


def dequantize_element(type: QuantizedType, x: Scalar, scale: Scalar, zero_point: Scalar) -> Scalar:
    return (x.viewed_as(type.storage).to(zero_point.type) - zero_point).to(scale.type) * scale


def quant_rules(*, round_half_even: bool, saturating: bool) -> RuleSet:
    """Rules that expand each cast as one generic.

    The zero point is subtracted exactly, as an integer.
    """
    rules = RuleSet() + cast_rules

    @rules.rule(quant.Quantize)
    def quantize(op: quant.Quantize, b: Builder) -> Value:
        type = quantized_element(op, op.result.type)
        formula = partial(
            quantize_element, type, round_half_even=round_half_even, saturating=saturating
        )
        stored = _apply(b, formula, op.source, type, type.storage)
        return b.emit(quant.StorageCast, [stored], op.result.type)

    @rules.rule(quant.Dequantize)
    def dequantize(op: quant.Dequantize, b: Builder) -> Value:
        type = quantized_element(op, op.source.type)
        formula = partial(dequantize_element, type)
        return _apply(b, formula, storage_of(b, op.source, type), type, type.expressed)

    return rules


def _apply(
    b: Builder, formula: Formula, source: Value, type: QuantizedType, element: Type
) -> Value:
    wide = zero_point_type(type)

    def with_constants(x: Scalar) -> Scalar:
        return formula(
            x, b.constant(type.scales[0], type.expressed), b.constant(type.zero_points[0], wide)
        )

    if not isinstance(source.type, TensorType):
        return with_constants(b.scalar(source)).value
    if type.axis is None:
        return b.cast(b.map([source], element, with_constants), shaped_like(source, element))
    return per_axis(b, formula, source, type, wide, element)
