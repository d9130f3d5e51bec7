"""Lowers `quant.qcast` and `quant.dcast` to arithmetic on the stored integers."""

from collections.abc import Callable
from functools import partial

from conversion.dialects import quant
from conversion.dialects.builtin import Module
from conversion.emit import Builder, Scalar, clamp
from conversion.emit.functions import round_even, saturate, widened
from conversion.ir import AffineMap, DenseElements, Value
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet, require
from typeconv import I32, I64, QuantizedType, TensorType, Type
from typeconv.rules import without_sign

Formula = Callable[[Scalar, Scalar, Scalar], Scalar]
"""A function of an element, its scale and its zero point."""


def zero_point_type(type: QuantizedType) -> Type:
    """It holds the difference of any two stored values."""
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
    is_narrowed = (type.storage_min, type.storage_max) != (type.storage.min, type.storage.max)
    return clamp(type.storage_min, stored, type.storage_max) if is_narrowed else stored


def dequantize_element(type: QuantizedType, x: Scalar, scale: Scalar, zero_point: Scalar) -> Scalar:
    return (x.viewed_as(type.storage).to(zero_point.type) - zero_point).to(scale.type) * scale


def quant_rules(*, round_half_even: bool, saturating: bool) -> RuleSet:
    rules = RuleSet()

    @rules.rule(quant.Quantize)
    def quantize(op: quant.Quantize, b: Builder) -> Value:
        type = _quantized(op.result.type)
        formula = partial(
            quantize_element, type, round_half_even=round_half_even, saturating=saturating
        )
        stored = _apply(b, formula, op.source, type, type.storage)
        return b.emit(quant.StorageCast, [stored], op.result.type)

    @rules.rule(quant.Dequantize)
    def dequantize(op: quant.Dequantize, b: Builder) -> Value:
        type = _quantized(op.source.type)
        formula = partial(dequantize_element, type)
        storage = op.source.type.with_element(without_sign(type.storage))
        return _apply(
            b, formula, b.emit(quant.StorageCast, [op.source], storage), type, type.expressed
        )

    @rules.rule(quant.StorageCast)
    def cancel_storage_casts(op: quant.StorageCast, b: Builder) -> Value | None:
        original = op.fold()
        require(original, "it does not undo another storage cast")
        return original

    return rules


def _quantized(type: Type) -> QuantizedType:
    assert isinstance(type.element, QuantizedType)
    return type.element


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
        return b.map([source], element, with_constants)
    tables = [
        b.materialize(DenseElements.of(numbers, number_type, [len(numbers)]))
        for numbers, number_type in ((type.scales, type.expressed), (type.zero_points, wide))
    ]
    rank = source.type.rank
    maps = [AffineMap.identity(rank), *[AffineMap.projection(rank, [type.axis])] * 2]
    return b.map([source, *tables], element, formula, shape=b.shape(source), maps=maps)


@register_pass("lower-quant-ops")
def lower_quant_ops(
    module: Module, *, round_half_even: bool = False, saturate: bool = False
) -> None:
    """Expands quantizing casts. By default it truncates and does not saturate, as MLIR's does."""
    apply_greedily(
        module, quant_rules(round_half_even=round_half_even, saturating=saturate), fold=False
    )
