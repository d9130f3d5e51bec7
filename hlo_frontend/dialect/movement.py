"""Ops that make tensors, or move their elements without looking at them.

An op and its `dynamic_*` twin share a base class, and so a lowering.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.emit import Dim, equal, maximum
from conversion.emit.tensors import product
from conversion.ir import Value, attribute, operand, operands
from conversion.ir.attribute_kinds import DENSE, INT, INT_LIST
from conversion.syntax.format import parse_signature
from hlo_frontend.dialect.base import (
    INTEGER,
    NUMBER,
    HloOp,
    compatible,
    quantized_axis,
    same_elements,
    scalar_tensor,
)
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.dialect.type_limits import largest_shape
from typeconv import DYNAMIC, I32, QuantizedType, TensorType, Type
from typeconv.rules import without_sign

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Constant(HloOp, name="stablehlo.constant"):
    value = attribute(DENSE)
    takes_per_axis = True
    takes_sub_channel = True
    syntax = "$value"

    def infer(self, sizes: Sizes) -> Type:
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


def _quantized_along(element: Type, axis: int, repeats: int = 1) -> Type:
    assert isinstance(element, QuantizedType)
    scales, zero_points = element.scales * repeats, element.zero_points * repeats
    return QuantizedType(
        element.storage, element.expressed, scales, zero_points,
        element.storage_min, element.storage_max, axis,
    )  # fmt: skip


class Shaping(HloOp):
    """An op whose result has a declared shape. A dynamic twin gets it as its last operand."""

    def result_shape(self, sizes: Sizes) -> Sequence[Dim]:
        result = self.result.type
        if "output_shape" not in self.schema.operands:
            is_bounded = self.operands and DYNAMIC not in largest_shape(result)
            self.check(result.is_static or is_bounded, f"needs a static result, not {result}")
            return result.shape if result.is_static else sizes.shape(self.result)
        given = self.index_vector(sizes, "output shape", self.operands[-1], result.rank)
        return sizes.declared(given, result, f"has an output shape that is not one of {result}")


class AnyIota(Shaping):
    axis = attribute(INT, "iota_dimension")

    def infer(self, sizes: Sizes) -> Type:
        self.check_elements(self.result, NUMBER)
        self.check_axes("dim", [self.axis], self.result.type.rank, "C1")
        return sizes.tensor(self.result_shape(sizes), self.result.type.element)


class Iota(AnyIota, name="stablehlo.iota"):
    syntax = "dim = $axis$attrs : $type(results)"


class DynamicIota(AnyIota, name="stablehlo.dynamic_iota"):
    output_shape = operand(TensorType)
    verified_by_form = False
    syntax = "$output_shape, dim = $axis$attrs : $signature"


class AnyBroadcast(Shaping):
    source = operand(TensorType)
    axes = attribute(INT_LIST, "broadcast_dimensions")
    takes_per_axis = True

    def infer(self, sizes: Sizes) -> Type:
        return self.broadcast_type(sizes)

    def broadcast_type(self, sizes: Sizes, kept: Sequence[int] = ()) -> Type:
        """Checks the broadcast, and gives its type. The source's `kept` axes must not expand."""
        source, result, shape = self.source.type, self.result.type, self.result_shape(sizes)
        self.check_count("dims", self.axes, source.rank, "C2")
        self.check_axes("dims", self.axes, result.rank, "C3, C4")
        for i, (size, axis) in enumerate(zip(sizes.shape(self.source), self.axes, strict=True)):
            fits = equal(size, shape[axis]) | (i not in kept and equal(size, 1))
            sizes.require(fits, f"cannot broadcast {source} to {result}", "C5")
        element, declared = source.element, result.element
        if isinstance(element, QuantizedType) and element.axis is not None:
            count = len(declared.scales) if isinstance(declared, QuantizedType) else 1
            repeats = count if len(element.scales) == 1 else 1
            element = _quantized_along(element, self.axes[element.axis], repeats)
        return sizes.tensor(shape, element)


class BroadcastInDim(AnyBroadcast, name="stablehlo.broadcast_in_dim"):
    syntax = "$source, dims = $axes$attrs : $signature"


class DynamicBroadcastInDim(AnyBroadcast, name="stablehlo.dynamic_broadcast_in_dim"):
    output_shape = operand(TensorType)
    expanding = attribute(INT_LIST, "known_expanding_dimensions", default=())
    nonexpanding = attribute(INT_LIST, "known_nonexpanding_dimensions", default=())
    verified_by_form = False
    syntax = "$source, $output_shape, dims = $axes$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        known = self.expanding + self.nonexpanding
        self.check_axes("known dimensions", known, self.source.type.rank, "C8-C10")
        return self.broadcast_type(sizes, kept=self.nonexpanding)


class AnyReshape(Shaping):
    source = operand(TensorType)
    takes_per_axis = True

    def infer(self, sizes: Sizes) -> Type:
        source, result = self.source.type, self.result.type
        old, new = sizes.shape(self.source), self.result_shape(sizes)
        problem = f"cannot reshape {source} to {result}"
        sizes.require(equal(product(old), product(new)), problem, "C2")
        old_axis, new_axis = quantized_axis(source), quantized_axis(result)
        if old_axis is None or new_axis is None:
            return sizes.tensor(new, source.element)
        sizes.require(equal(product(old[:old_axis]), product(new[:new_axis])), problem, "C3")
        return sizes.tensor(new, _quantized_along(source.element, new_axis))


class Reshape(AnyReshape, name="stablehlo.reshape"):
    syntax = "$source$attrs : $signature"


class DynamicReshape(AnyReshape, name="stablehlo.dynamic_reshape"):
    output_shape = operand(TensorType)
    verified_by_form = False
    syntax = "$source, $output_shape$attrs : $signature"


class Transpose(HloOp, name="stablehlo.transpose"):
    source = operand(TensorType)
    permutation = attribute(INT_LIST)
    takes_per_axis = True
    syntax = "$source, dims = $permutation$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        source = self.source.type
        if sorted(self.permutation) != list(range(source.rank)):
            raise self.error(
                f"dims {list(self.permutation)} do not permute the axes of {source}", "C2"
            )
        if (quantized := quantized_axis(source)) is not None:
            moved = _quantized_along(source.element, self.permutation.index(quantized))
            source = source.with_element(moved)
        return source.with_shape(source.shape[axis] for axis in self.permutation)


class Reverse(HloOp, name="stablehlo.reverse"):
    source = operand(TensorType)
    axes = attribute(INT_LIST, "dimensions")
    syntax = "$source, dims = $axes$attrs : $same_type"

    def infer(self, sizes: Sizes) -> Type:
        self.check_axes("dims", self.axes, self.source.type.rank, "C2, C3")
        return self.source.type


class Concatenate(HloOp, name="stablehlo.concatenate"):
    inputs = operands(TensorType)
    axis = attribute(INT, "dimension")
    syntax = "$inputs, dim = $axis$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        self.check(self.inputs, "needs at least one operand", "C3")
        first, axis = self.inputs[0].type, self.axis
        self.check_axes("dim", [axis], first.rank, "C4")
        across, lengths = self._across(sizes.shape(self.inputs[0])), []
        for value in self.inputs:
            shape, problem = sizes.shape(value), f"cannot join {first} and {value.type}"
            self.check(same_elements(first, value.type), problem, "C1")
            self.check(len(shape) == first.rank, problem, "C2")
            across = sizes.same(across, self._across(shape), f"{problem} along axis {axis}", "C2")
            lengths.append(shape[axis])
        return sizes.tensor([*across[:axis], sum(lengths), *across[axis:]], first.element)

    def _across(self, shape: Sequence[Dim]) -> Sequence[Dim]:
        return [*shape[: self.axis], *shape[self.axis + 1 :]]


class Slice(HloOp, name="stablehlo.slice"):
    source = operand(TensorType)
    starts = attribute(INT_LIST, "start_indices")
    limits = attribute(INT_LIST, "limit_indices")
    strides = attribute(INT_LIST)
    syntax = "$source $ranges$attrs : $signature"
    shows = ("start_indices", "limit_indices", "strides")

    def infer(self, sizes: Sizes) -> Type:
        source, shape = self.source.type, []
        for key in self.shows:
            self.check_count(key, self.attributes[key], source.rank, "C2")
        for size, start, limit, stride in zip(
            sizes.shape(self.source), self.starts, self.limits, self.strides, strict=True
        ):
            inside = 0 <= start <= limit and limit <= size
            sizes.require(inside, f"has the range {start}:{limit}, which is not in {source}", "C3")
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
    """As in XLA, a start that is known only at run time is clamped so that the window fits."""

    source = operand(TensorType)
    starts = operand(TensorType)
    limits = operand(TensorType)
    strides = operand(TensorType)
    verified_by_form = False
    syntax = "$source, $starts, $limits, $strides$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        source, shape = self.source.type, []
        self.check(len(set(self.operand_types[1:])) == 1, "needs its three vectors of one type")
        ranges = [
            self.index_vector(sizes, what, getattr(self, what), source.rank)
            for what in ("starts", "limits", "strides")
        ]
        for size, start, limit, stride in zip(sizes.shape(self.source), *ranges, strict=True):
            first = start if isinstance(start, int) else 0
            inside = (first >= 0) & (start <= limit) & (first + limit - start <= size)
            sizes.require(inside, f"has a range that is not in {source}")
            sizes.require(stride > 0, "has a stride that is not positive")
            shape.append((limit - start + stride - 1) // stride)
        return sizes.tensor(shape, source.element)


class Windowed(HloOp):
    """Works on a window whose start is known only at run time."""

    def check_window(self, sizes: Sizes, starts: Sequence[Value], window: Sequence[Dim]) -> None:
        source = self.operands[0].type
        self.check_count("start indices", starts, source.rank)
        self.check_count("window sizes", window, source.rank)
        for start in starts:
            self.check_elements(start, INTEGER)
            self.check(
                start.type is scalar_tensor(starts[0].type.element),
                "needs start indices of rank 0 and of one type",
            )
        spelled = ", ".join(str(size) if isinstance(size, int) else "?" for size in window)
        for extent, size in zip(sizes.shape(self.operands[0]), window, strict=True):
            problem = f"has a window of [{spelled}], which does not fit in {source}"
            sizes.require(size <= extent, problem)


class DynamicSlice(Windowed, name="stablehlo.dynamic_slice"):
    source = operand(TensorType)
    starts = operands(TensorType)
    sizes = attribute(INT_LIST, "slice_sizes")
    syntax = "$source, $starts, sizes = $sizes$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        self.check_window(sizes, self.starts, self.sizes)
        self.check(min(self.sizes, default=0) >= 0, "has a negative size", "C4")
        return self.source.type.with_shape(self.sizes)


class DynamicUpdateSlice(Windowed, name="stablehlo.dynamic_update_slice"):
    source = operand(TensorType)
    update = operand(TensorType)
    starts = operands(TensorType)
    syntax = "$source, $update{, $starts}$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        source, update = self.source.type, self.update.type
        self.check(same_elements(source, update), f"cannot update {source} with {update}", "C2")
        self.check_window(sizes, self.starts, sizes.shape(self.update))
        return source


class AnyPad(HloOp):
    """Interior padding comes first, then the edges; a negative edge crops."""

    source = operand(TensorType)
    filler = operand(TensorType)

    def padded_type(self, sizes: Sizes, *amounts: Sequence[Dim]) -> Type:
        """Checks the low, high and interior padding in `amounts`, and gives the result's type."""
        source, filler, shape = self.source.type, self.filler.type, []
        fits = compatible(filler, scalar_tensor(source.element))
        self.check(fits, f"cannot pad {source} with {filler}", "C1")
        for listed in amounts:
            self.check_count("amounts of padding", listed, source.rank, "C2")
        for size, low, high, interior in zip(sizes.shape(self.source), *amounts, strict=True):
            sizes.require(interior >= 0, "has negative interior padding", "C3")
            shape.append(low + size + maximum(size - 1, 0) * interior + high)
            sizes.require(shape[-1] >= 0, f"crops more than {source} has", "C4")
        return sizes.tensor(shape, source.element)


class Pad(AnyPad, name="stablehlo.pad"):
    low = attribute(INT_LIST, "edge_padding_low")
    high = attribute(INT_LIST, "edge_padding_high")
    interior = attribute(INT_LIST, "interior_padding")
    syntax = "$source, $filler, low = $low, high = $high, interior = $interior$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        return self.padded_type(sizes, self.low, self.high, self.interior)


class DynamicPad(AnyPad, name="stablehlo.dynamic_pad"):
    low = operand(TensorType)
    high = operand(TensorType)
    interior = operand(TensorType)
    verified_by_form = False
    syntax = "$source, $filler, $low, $high, $interior$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        rank, vectors = self.source.type.rank, self.operands[2:]
        self.check(len({x.type for x in vectors}) == 1, "needs its three vectors of one type")
        amounts = (self.index_vector(sizes, "padding", x, rank, "C2") for x in vectors)
        return self.padded_type(sizes, *amounts)


class GetDimensionSize(HloOp, name="stablehlo.get_dimension_size"):
    source = operand(TensorType)
    axis = attribute(INT, "dimension")
    takes_per_axis = True
    syntax = "$source, dim = $axis$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        self.check_axes("dim", [self.axis], self.source.type.rank, "C1")
        size = sizes.shape(self.source)[self.axis]
        sizes.require(size <= I32.max, "has a size that does not fit the 32 bits of its result")
        return scalar_tensor(I32)


class SetDimensionSize(HloOp, name="stablehlo.set_dimension_size"):
    """Gives one axis a size up to its bound."""

    source = operand(TensorType)
    size = operand(TensorType)
    axis = attribute(INT, "dimension")
    syntax = "$source, $size, dim = $axis$attrs : $signature"

    def infer(self, sizes: Sizes) -> Type:
        source = self.source.type
        self.check_axes("dim", [self.axis], source.rank)
        self.check(self.size.type is scalar_tensor(I32), f"needs a size of {scalar_tensor(I32)}")
        return source.with_shape(
            DYNAMIC if i == self.axis else x for i, x in enumerate(source.shape)
        )
