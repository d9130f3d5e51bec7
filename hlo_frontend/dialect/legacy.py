"""StableHLO's deprecated ops, and the ops that only MHLO has."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from conversion.emit import Dim
from conversion.ir import attribute, operand, operands, region
from conversion.ir.attribute_kinds import INT, INT_LIST, STRING
from hlo_frontend.dialect.base import FLOAT, INTEGER, UNSIGNED, HloOp
from hlo_frontend.dialect.contraction import DotDims, Product
from hlo_frontend.dialect.sizes import Sizes
from typeconv import QuantizedType, TensorType, Type

if TYPE_CHECKING:
    from collections.abc import Sequence


class Broadcast(HloOp, name="stablehlo.broadcast"):
    """Adds leading axes."""

    source = operand(TensorType)
    sizes = attribute(INT_LIST, "broadcast_sizes")
    syntax = "$source, sizes = $sizes$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        self.check(min(self.sizes, default=0) >= 0, "has a negative size")
        return self.source.type.with_shape(self.sizes + self.source.type.shape)


class Dot(Product, name="stablehlo.dot"):
    syntax = "$lhs, $rhs$options$attrs : $signature"

    @property
    def dims(self) -> DotDims:
        return DotDims((), (), (self.lhs.type.rank - 1,), (0,))

    def infer(self, sizes: Sizes) -> Type:
        ranks = {self.lhs.type.rank, self.rhs.type.rank}
        self.check(ranks <= {1, 2}, "works on vectors and matrices alone")
        return self.product_type(sizes, self.dims)


class AnyEinsum(HloOp):
    equation = attribute(STRING, "einsum_config")

    @property
    def subscripts(self) -> list[str]:
        """The subscripts of each operand, then those of the result."""
        return re.split(",|->", self.equation.replace(" ", ""))

    def infer(self, sizes: Sizes) -> Type:
        *inputs, output = self.subscripts
        if not re.fullmatch(r"[a-zA-Z, ]*->[a-zA-Z ]*", self.equation):
            raise self.error(f"needs letters and one '->' in its config, not '{self.equation}'")
        self.check_count("operands", self.operands, len(inputs))
        elements = [value.type.element for value in (*self.operands, self.result)]
        self.check(QuantizedType not in map(type, elements), "cannot have quantized elements")
        known: dict[str, Dim] = {}
        for letters, value in zip(inputs, self.operands, strict=True):
            self.check_count(f"subscripts for {value.type}", letters, value.type.rank)
            for letter, size in zip(letters, sizes.shape(value), strict=True):
                problem = f"has two sizes for '{letter}'"
                [known[letter]] = sizes.same([known.get(letter, size)], [size], problem)
        if len(known.keys() & set(output)) != len(output):
            raise self.error(f"needs distinct subscripts of its operands, not '{output}'")
        return sizes.tensor([known[letter] for letter in output], self.result.type.element)


class Einsum(AnyEinsum, name="stablehlo.einsum"):
    lhs = operand(TensorType)
    rhs = operand(TensorType)
    syntax = "$lhs, $rhs, config = $equation$attrs : $signature"


class UnaryEinsum(AnyEinsum, name="stablehlo.unary_einsum"):
    source = operand(TensorType)
    syntax = "$source, config = $equation$attrs : $signature"


class TorchIndexSelect(HloOp, name="stablehlo.torch_index_select"):
    source = operand(TensorType)
    indices = operand(TensorType)
    axis = attribute(INT, "dim")
    batch_count = attribute(INT, "batch_dims")

    @property
    def axes(self) -> tuple[int, int]:
        """The indexed axis and the number of batch axes. A negative one counts from the end."""
        axis, batch = self.axis, self.batch_count
        return axis + self.source.type.rank * (axis < 0), batch + self.indices.type.rank * (
            batch < 0
        )

    def infer(self, sizes: Sizes) -> Type:
        source, indices, (axis, batch) = self.source.type, self.indices.type, self.axes
        self.check_elements(self.indices, INTEGER)
        problem = f"cannot index axis {self.axis} of {source} by {indices}"
        self.check(0 <= batch <= axis < source.rank and batch <= indices.rank, problem)
        sizes.same(sizes.shape(self.source)[:batch], sizes.shape(self.indices)[:batch], problem)
        shape = source.shape[:axis] + indices.shape[batch:] + source.shape[axis + 1 :]
        return source.with_shape(shape)


class Fusion(HloOp, name="mhlo.fusion"):
    inputs = operands()
    body = region()
    result_count = None
    gives_tensors = False


class Bitcast(HloOp, name="mhlo.bitcast"):
    """The same memory as another shape. A layout lists the axes from the innermost out."""

    source = operand(TensorType)
    source_layout = attribute(INT_LIST, default=())
    result_layout = attribute(INT_LIST, default=())
    syntax = "$source$attrs : $signature"

    @property
    def memory_orders(self) -> list[Sequence[int]]:
        """The axes of the source and those of the result, from the outermost in."""
        pairs = (self.source_layout, self.source), (self.result_layout, self.result)
        return [layout[::-1] or range(value.type.rank) for layout, value in pairs]

    def infer(self, sizes: Sizes) -> Type:
        source, result = self.source.type, self.result.type
        for order, type in zip(self.memory_orders, (source, result), strict=True):
            self.check(sorted(order) == list(range(type.rank)), f"has no layout for {type}")
        if not result.is_static or (source.size, source.width) != (result.size, result.width):
            raise self.error(f"cannot read {source} as {result}")
        return result


class StochasticConvert(HloOp, name="mhlo.stochastic_convert"):
    """Rounds away from zero if the random bits, as a fraction, are below the fractional part."""

    source = operand(TensorType)
    random = operand(TensorType)

    def infer(self, sizes: Sizes) -> Type:
        self.check_elements(self.source, FLOAT)
        self.check_elements(self.random, UNSIGNED)
        self.check_elements(self.result, INTEGER)
        self.check(self.source.type.width == self.random.type.width, "needs operands of one width")
        return sizes.tensor(self.common_shape(sizes, self.operands), self.result.type.element)
