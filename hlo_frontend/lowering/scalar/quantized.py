"""Quantized elements with one scale, as the floats that they stand for."""

from conversion.emit import Scalar
from conversion.rewrite.rules import require
from conversion.transforms.quant.exact import dequantize_element, quantize_element, zero_point_type
from typeconv import QuantizedType, Type


def _parameters(x: Scalar, type: QuantizedType) -> tuple[Scalar, Scalar]:
    require(len(type.scales) == 1, "it has a scale for each index of an axis")
    constant = x.builder.constant
    return constant(type.scales[0], type.expressed), constant(
        type.zero_points[0], zero_point_type(type)
    )


def to_real(x: Scalar) -> Scalar:
    """Dequantizes an element. One that is not quantized stays as it is."""
    type = x.type
    return (
        dequantize_element(type, x, *_parameters(x, type)) if isinstance(type, QuantizedType) else x
    )


def from_real(x: Scalar, type: Type) -> Scalar:
    return (
        quantize_element(type, x, *_parameters(x, type)) if isinstance(type, QuantizedType) else x
    )
