"""Ops that make tensors, or move their elements without looking at them.

An op and its `dynamic_*` twin share a base class, and so a lowering.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.ir import Value, attribute, operand, operands
from conversion.ir.kinds import DENSE, INT, INT_LIST
from conversion.syntax.format import parse_signature
from hlo_frontend.dialect.base import (
    INTEGER,
    NUMBER,
    HloOp,
    compatible,
    same_elements,
    scalar_tensor,
    size_sum,
)
from typeconv import DYNAMIC, I32, QuantizedType, TensorType, Type, compatible_shapes
from typeconv.rules import without_sign

if TYPE_CHECKING:
    from conversion.syntax.format import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Constant(HloOp, name="stablehlo.constant"):
    value = attribute(DENSE)
    syntax = "$value"

    def infer(self) -> Type:
        element, literal = self.result.type.element, self.value.type
        if isinstance(element, QuantizedType) and without_sign(element.storage) is without_sign(
            literal.element
        ):
            return literal.with_element(element)
        return literal

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [attributes["value"].type] if "value" in attributes else []

    @classmethod
    def parse_value(cls, parser: Parser, draft: Draft) -> None:
        """A quantized constant has a signature, since its literal has the storage type."""
        has_signature = parser.accept("()")
        if parser.at("{"):
            parser.attributes_into(draft)
        if has_signature:
            parser.expect(":")
            parse_signature(parser, draft)
        else:
            draft.attributes["value"] = parser.attribute_of(DENSE, "value")

    def print_value(self, printer: Printer) -> str:
        if self.value.type is self.result.type and len(self.attributes) == 1:
            return printer.attribute(self.value)
        return f"() {printer.op_attributes(self, self.attributes)} : () -> {self.result.type}"


class Shaping(HloOp):
    """An op whose result has a declared shape. A dynamic twin gets it as its last operand."""

    def check_shape_source(self) -> None:
        result = self.result.type
        if "output_shape" in self.schema.operands:
            self.check_index_vector("output shape", self.operands[-1], result.rank)
        else:
            self.check(result.is_static, f"needs a static result, not {result}")


class AnyIota(Shaping):
    axis = attribute(INT, "iota_dimension")

    def infer(self) -> Type:
        self.check_shape_source()
        self.check_elements(self.result, NUMBER)
        self.check_axes("dim", [self.axis], self.result.type.rank, "C1")
        return self.result.type


class Iota(AnyIota, name="stablehlo.iota"):
    syntax = "dim = $axis$attrs : $type(results)"


class DynamicIota(AnyIota, name="stablehlo.dynamic_iota"):
    output_shape = operand(TensorType)
    syntax = "$output_shape, dim = $axis$attrs : $signature"


class AnyBroadcast(Shaping):
    source = operand(TensorType)
    axes = attribute(INT_LIST, "broadcast_dimensions")

    def infer(self) -> Type:
        source, result = self.source.type, self.result.type
        self.check_shape_source()
        self.check_count("dims", self.axes, source.rank, "C2")
        self.check_axes("dims", self.axes, result.rank, "C3, C4")
        for size, axis in zip(source.shape, self.axes, strict=True):
            if size != 1 and not compatible_shapes([size], [result.shape[axis]]):
                raise self.error(f"cannot broadcast {source} to {result}", "C5")
        return source.with_shape(result.shape)


class BroadcastInDim(AnyBroadcast, name="stablehlo.broadcast_in_dim"):
    syntax = "$source, dims = $axes$attrs : $signature"


class DynamicBroadcastInDim(AnyBroadcast, name="stablehlo.dynamic_broadcast_in_dim"):
    output_shape = operand(TensorType)
    expanding = attribute(INT_LIST, "known_expanding_dimensions", default=())
    nonexpanding = attribute(INT_LIST, "known_nonexpanding_dimensions", default=())
    syntax = "$source, $output_shape, dims = $axes$attrs : $signature"


class AnyReshape(Shaping):
    source = operand(TensorType)

    def infer(self) -> Type:
        source, result = self.source.type, self.result.type
        self.check_shape_source()
        if not compatible_shapes([source.size], [result.size]):
            raise self.error(f"cannot reshape {source} to {result}", "C2")
        return source.with_shape(result.shape)


class Reshape(AnyReshape, name="stablehlo.reshape"):
    syntax = "$source$attrs : $signature"


class DynamicReshape(AnyReshape, name="stablehlo.dynamic_reshape"):
    output_shape = operand(TensorType)
    syntax = "$source, $output_shape$attrs : $signature"


class Transpose(HloOp, name="stablehlo.transpose"):
    source = operand(TensorType)
    permutation = attribute(INT_LIST)
    syntax = "$source, dims = $permutation$attrs : $signature"

    def infer(self) -> Type:
        source = self.source.type
        if sorted(self.permutation) != list(range(source.rank)):
            raise self.error(
                f"dims {list(self.permutation)} do not permute the axes of {source}", "C2"
            )
        return source.with_shape(source.shape[axis] for axis in self.permutation)


class Reverse(HloOp, name="stablehlo.reverse"):
    source = operand(TensorType)
    axes = attribute(INT_LIST, "dimensions")
    syntax = "$source, dims = $axes$attrs : $same_type"

    def infer(self) -> Type:
        self.check_axes("dims", self.axes, self.source.type.rank, "C2, C3")
        return self.source.type


class Concatenate(HloOp, name="stablehlo.concatenate"):
    inputs = operands(TensorType)
    axis = attribute(INT, "dimension")
    syntax = "$inputs, dim = $axis$attrs : $signature"

    def infer(self) -> Type:
        self.check(self.inputs, "needs at least one operand", "C3")
        first, axis = self.inputs[0].type, self.axis
        self.check_axes("dim", [axis], first.rank, "C4")
        shape = [DYNAMIC if i == axis else size for i, size in enumerate(first.shape)]
        for type in self.operand_types:
            if not compatible(type, first.with_shape(shape)):
                raise self.error(f"cannot join {first} and {type} along axis {axis}", "C1, C2")
        shape[axis] = size_sum(type.shape[axis] for type in self.operand_types)
        return first.with_shape(shape)


class Slice(HloOp, name="stablehlo.slice"):
    source = operand(TensorType)
    starts = attribute(INT_LIST, "start_indices")
    limits = attribute(INT_LIST, "limit_indices")
    strides = attribute(INT_LIST)
    syntax = "$source $ranges$attrs : $signature"
    shows = ("start_indices", "limit_indices", "strides")

    def infer(self) -> Type:
        source, shape = self.source.type, []
        for key in self.shows:
            self.check_count(key, self.attributes[key], source.rank, "C2")
        for size, start, limit, stride in zip(
            source.shape, self.starts, self.limits, self.strides, strict=True
        ):
            inside = 0 <= start <= limit and (limit <= size or size == DYNAMIC)
            self.check(inside, f"has the range {start}:{limit}, which is not in {source}", "C3")
            self.check(stride > 0, f"has the stride {stride}, which is not positive", "C4")
            shape.append(-((start - limit) // stride))
        return source.with_shape(shape)

    @classmethod
    def parse_ranges(cls, parser: Parser, draft: Draft) -> None:
        def read_range() -> tuple[int, int, int]:
            start = parser.integer()
            parser.expect(":")
            return start, parser.integer(), parser.integer() if parser.accept(":") else 1

        ranges = parser.bracketed("[", read_range, "]")
        draft.attributes.update(
            {key: tuple(r[i] for r in ranges) for i, key in enumerate(cls.shows)}
        )

    def print_ranges(self, printer: Printer) -> str:
        ranges = zip(self.starts, self.limits, self.strides, strict=True)
        return f"[{', '.join(f'{a}:{b}' + f':{step}' * (step != 1) for a, b, step in ranges)}]"


class RealDynamicSlice(HloOp, name="stablehlo.real_dynamic_slice"):
    source = operand(TensorType)
    starts = operand(TensorType)
    limits = operand(TensorType)
    strides = operand(TensorType)
    syntax = "$source, $starts, $limits, $strides$attrs : $signature"

    def infer(self) -> Type:
        rank = self.source.type.rank
        for what in ("starts", "limits", "strides"):
            self.check_index_vector(what, getattr(self, what), rank)
        return self.source.type.with_shape([DYNAMIC] * rank)


class Windowed(HloOp):
    """Works on a window whose start is known only at run time."""

    def check_window(self, starts: Sequence[Value], sizes: Sequence[int]) -> None:
        source = self.operands[0].type
        self.check_count("start indices", starts, source.rank)
        self.check_count("window sizes", sizes, source.rank)
        for start in starts:
            self.check_elements(start, INTEGER)
            self.check(
                start.type is scalar_tensor(starts[0].type.element),
                "needs start indices of rank 0 and of one type",
            )
        if any(0 <= extent < size for extent, size in zip(source.shape, sizes, strict=True)):
            raise self.error(f"has a window of {list(sizes)}, which does not fit in {source}")


class DynamicSlice(Windowed, name="stablehlo.dynamic_slice"):
    source = operand(TensorType)
    starts = operands(TensorType)
    sizes = attribute(INT_LIST, "slice_sizes")
    syntax = "$source, $starts, sizes = $sizes$attrs : $signature"

    def infer(self) -> Type:
        self.check_window(self.starts, self.sizes)
        self.check(min(self.sizes, default=0) >= 0, "has a negative size", "C4")
        return self.source.type.with_shape(self.sizes)


class DynamicUpdateSlice(Windowed, name="stablehlo.dynamic_update_slice"):
    source = operand(TensorType)
    update = operand(TensorType)
    starts = operands(TensorType)
    syntax = "$source, $update{, $starts}$attrs : $signature"

    def infer(self) -> Type:
        source, update = self.source.type, self.update.type
        self.check(same_elements(source, update), f"cannot update {source} with {update}", "C2")
        self.check_window(self.starts, update.shape)
        return source


class AnyPad(HloOp):
    """Interior padding comes first, then the edges; a negative edge crops."""

    source = operand(TensorType)
    filler = operand(TensorType)

    def check_filler(self) -> None:
        source, filler = self.source.type, self.filler.type
        self.check(
            compatible(filler, scalar_tensor(source.element)),
            f"cannot pad {source} with {filler}",
            "C1",
        )


class Pad(AnyPad, name="stablehlo.pad"):
    low = attribute(INT_LIST, "edge_padding_low")
    high = attribute(INT_LIST, "edge_padding_high")
    interior = attribute(INT_LIST, "interior_padding")
    syntax = "$source, $filler, low = $low, high = $high, interior = $interior$attrs : $signature"

    def infer(self) -> Type:
        source, shape = self.source.type, []
        self.check_filler()
        for amounts in (self.low, self.high, self.interior):
            self.check_count("amounts of padding", amounts, source.rank, "C2")
        for size, low, high, interior in zip(
            source.shape, self.low, self.high, self.interior, strict=True
        ):
            padded = low + size + max(size - 1, 0) * interior + high
            self.check(interior >= 0, "has negative interior padding", "C3")
            self.check(padded >= 0 or size == DYNAMIC, f"crops more than {source} has", "C4")
            shape.append(DYNAMIC if size == DYNAMIC else padded)
        return source.with_shape(shape)


class DynamicPad(AnyPad, name="stablehlo.dynamic_pad"):
    low = operand(TensorType)
    high = operand(TensorType)
    interior = operand(TensorType)
    syntax = "$source, $filler, $low, $high, $interior$attrs : $signature"

    def infer(self) -> Type:
        rank = self.source.type.rank
        self.check_filler()
        for amounts in (self.low, self.high, self.interior):
            self.check_index_vector("padding", amounts, rank, "C2")
        return self.source.type.with_shape([DYNAMIC] * rank)


class GetDimensionSize(HloOp, name="stablehlo.get_dimension_size"):
    source = operand(TensorType)
    axis = attribute(INT, "dimension")
    syntax = "$source, dim = $axis$attrs : $signature"

    def infer(self) -> Type:
        self.check_axes("dim", [self.axis], self.source.type.rank, "C1")
        return scalar_tensor(I32)


class SetDimensionSize(HloOp, name="stablehlo.set_dimension_size"):
    """Gives one axis a size up to its bound."""

    source = operand(TensorType)
    size = operand(TensorType)
    axis = attribute(INT, "dimension")
    syntax = "$source, $size, dim = $axis$attrs : $signature"

    def infer(self) -> Type:
        source = self.source.type
        self.check_axes("dim", [self.axis], source.rank)
        self.check(self.size.type is scalar_tensor(I32), f"needs a size of {scalar_tensor(I32)}")
        return source.with_shape(
            DYNAMIC if i == self.axis else x for i, x in enumerate(source.shape)
        )
