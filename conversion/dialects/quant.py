"""Casts between floats, quantized values and the integers that store them."""

from conversion.ir import Operation, Value, operand
from typeconv import QuantizedType, SubChannelType, Type, UnrankedTensorType
from typeconv.rules import without_sign


class _Cast(Operation):
    source = operand()
    pure = True
    syntax = "$source$attrs : $type(source) to $type(results)"

    def check(self, quantized: Type, plain: Type, *, stored: bool = False) -> None:
        element = quantized.element
        if not isinstance(element, QuantizedType):
            raise self.error(f"needs a quantized type, not {quantized}")
        expected = without_sign(element.storage) if stored else element.expressed
        if plain is not quantized.with_element(expected):
            raise self.error(f"needs {quantized.with_element(expected)} here, not {plain}")
        if problem := axis_mismatch(quantized):
            raise self.error(problem)


def axis_mismatch(type: Type) -> str | None:
    """Why a per-axis quantized element does not fit the shape around it, if it does not."""
    element = type.element
    if not isinstance(element, QuantizedType) or element.axis is None:
        return None
    if isinstance(type, UnrankedTensorType):
        return f"has {type}, but a per-axis type is supported only where the rank is known"
    if isinstance(element, SubChannelType):
        fits = len(element.grid) == type.rank and all(
            type.shape[axis] == size * element.grid[axis] for axis, size in element.blocks
        )
        return None if fits else f"has {type}, which needs one scale for each whole block"
    if element.axis >= type.rank:
        return f"has {type}, whose quantized axis is out of range"
    if 0 <= type.shape[element.axis] != len(element.scales):
        return f"has {type}, which needs one scale for each index of its quantized axis"
    return None


class Quantize(_Cast, name="quant.qcast"):
    def verify(self) -> None:
        self.check(self.result.type, self.source.type)


class Dequantize(_Cast, name="quant.dcast"):
    def verify(self) -> None:
        self.check(self.source.type, self.result.type)


class StorageCast(_Cast, name="quant.scast"):
    """Reads the same bits as a quantized value or as its signless storage."""

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        to_storage = isinstance(source.element, QuantizedType)
        self.check(*((source, result) if to_storage else (result, source)), stored=True)

    def fold(self) -> Value | None:
        inner = self.source.producer
        undoes = isinstance(inner, StorageCast) and inner.operand_types == self.result_types
        return inner.operands[0] if inner and undoes else None
