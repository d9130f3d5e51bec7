"""Quantizing and dequantizing, and products of quantized tensors in integer arithmetic."""

from collections.abc import Callable, Sequence
from math import isclose

from conversion.dialects import quant
from conversion.emit import Builder, Scalar, clamp
from conversion.emit.functions import round_even, saturate
from conversion.ir import AffineMap, DenseElements, Number, Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.elementwise import UniformDequantize, UniformQuantize
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.scalar.quantized import from_real, to_real
from typeconv import F32, I32, I64, QuantizedType, Type


def dequantized(b: Builder, source: Value, element: Type) -> Value:
    """The floats that a tensor of stored integers stands for. Any other tensor stays as it is."""
    if not isinstance(element, QuantizedType):
        return source
    if b.scope.scalar:
        return b.from_elements([to_real(b.extract(source, (), element))])
    quantized = b.emit(quant.StorageCast, [source], source.type.with_element(element))
    return b.emit(quant.Dequantize, [quantized], source.type.with_element(element.expressed))


@lowerings.rule(UniformDequantize)
def dequantize(op: UniformDequantize, new: UniformDequantize, b: Rewriter) -> Value:
    return dequantized(b, new.source, op.source.type.element)


@lowerings.rule(UniformQuantize)
def quantize(op: UniformQuantize, new: UniformQuantize, b: Rewriter) -> Value:
    real, element = dequantized(b, new.source, op.source.type.element), op.result.type.element
    if b.scope.scalar:
        return b.from_elements([from_real(b.extract(real), element)])
    quantized = b.emit(quant.Quantize, [real], real.type.with_element(element))
    return b.emit(quant.StorageCast, [quantized], b.types.convert_one(quantized.type))


class Factors:
    """The operands of a dot or a convolution, prepared for padding with 0 and multiplying.

    If both are quantized they lose their zero points, and the sums are exact integers. If only
    `rhs` is, it becomes floats. `elements` are those of the two, and of the sums.
    """

    def __init__(self, b: Builder, op: Operation, new: Operation) -> None:
        self._b = b
        self._types = lhs, rhs, result = [x.type.element for x in (*op.operands[:2], op.result)]
        if not isinstance(lhs, QuantizedType):
            self.values = [new.operands[0], dequantized(b, new.operands[1], rhs)]
            self.elements = [lhs, rhs.expressed if isinstance(rhs, QuantizedType) else rhs, result]
            return
        wide = I32 if max(lhs.width, rhs.width) <= 8 else I64
        self.values = [
            self._centered(x, t, wide) for x, t in zip(new.operands, (lhs, rhs), strict=False)
        ]
        self.elements = [wide] * 3

    def _centered(self, source: Value, type: Type, wide: Type) -> Value:
        assert isinstance(type, QuantizedType)
        return self._map(
            lambda x, zero_point: x.viewed_as(type.storage).to(wide) - zero_point,
            source,
            wide,
            [(type.zero_points, wide, type.axis)],
        )

    def result(self, sums: Value, rhs_axis: int | None) -> Value:
        """The op's result. `rhs_axis` is its axis along which the scales of `rhs` vary."""
        lhs, rhs, result = self._types
        if not isinstance(lhs, QuantizedType):
            return sums
        assert isinstance(rhs, QuantizedType) and isinstance(result, QuantizedType)
        require(
            None in (rhs.axis, result.axis) or result.axis == rhs_axis,
            "its rhs and its result are quantized along different axes",
        )
        axis = result.axis if rhs.axis is None else rhs_axis
        count = max(len(rhs.scales), len(result.scales))
        ratios = [
            lhs.scales[0] * rhs.scales[i % len(rhs.scales)] / result.scales[i % len(result.scales)]
            for i in range(count)
        ]
        # A result type that was made to hold the plain sums has the product of the scales.
        is_plain = all(isclose(ratio, 1, rel_tol=F32.format.epsilon) for ratio in ratios)
        real = result.expressed if result.expressed.width >= 32 else F32

        def rescaled(total: Scalar, ratio: Scalar, zero_point: Scalar) -> Scalar:
            if is_plain:
                number = total.to(I64) + zero_point
            else:
                number = saturate(round_even(total.to(real) * ratio + zero_point.to(real)), I64)
            return clamp(result.storage_min, number, result.storage_max).to(result.storage)

        tables = [(ratios, real, axis), (result.zero_points, I64, result.axis)]
        return self._map(rescaled, sums, result.storage, tables)

    def _map(
        self,
        function: Callable[..., Scalar],
        source: Value,
        element: Type,
        tables: Sequence[tuple[Sequence[Number], Type, int | None]],
    ) -> Value:
        """Maps `function` over a tensor.

        It also gets an entry of each table: the only one, or the one for the element's index along
        the table's axis.
        """
        b, rank = self._b, source.type.rank
        inputs, maps = [source], [AffineMap.identity(rank)]
        for numbers, type, axis in tables:
            if axis is None or len(set(numbers)) == 1:
                inputs.append(b.constant(numbers[0], type).value)
                maps.append(AffineMap(rank, ()))
            else:
                inputs.append(b.materialize(DenseElements.of(numbers, type, [len(numbers)])))
                maps.append(AffineMap.projection(rank, [axis]))
        return b.map(inputs, element, function, shape=b.shape(source), maps=maps)
