"""Tensors: immutable arrays, so an op that changes one gives a new one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.interfaces import shaped
from conversion.interfaces.constants import dense_constant, integer_constant, scalar_constant
from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import (
    DenseElements,
    Operation,
    ScalarAttr,
    Value,
    attribute,
    operand,
    operands,
    region,
    segments,
)
from conversion.ir.attribute_kinds import INT_LIST, PRESENCE
from typeconv import (
    DYNAMIC,
    INDEX,
    FloatType,
    IndexType,
    IntegerType,
    TensorType,
    Type,
    compatible_shapes,
)

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Empty(shaped.Allocation, name="tensor.empty"):
    """A tensor that has only a shape. Reading its elements is undefined."""

    pure = True


class Dim(shaped.Dim, name="tensor.dim"): ...


class Cast(shaped.ShapeCast, name="tensor.cast"): ...


class FromElements(Operation, name="tensor.from_elements"):
    elements = operands()
    verified_by_form = True
    pure = True
    syntax = "$elements$attrs : $type(results)"

    def verify(self) -> None:
        type = self.result.type
        if not isinstance(type, TensorType) or type.size != len(self.elements):
            raise self.error(f"cannot make a {type} from {len(self.elements)} elements")
        check_types(self, "operands", self.elements, [type.element] * type.size)

    def fold(self) -> Value | None:
        read = self.elements[0].producer if self.result.type.rank == 0 else None
        return read.source if isinstance(read, Extract) and not read.indices else None


class Extract(shaped.Read, name="tensor.extract"):
    pure = True

    def fold(self) -> Value | ScalarAttr | None:
        dense, producer = dense_constant(self.source), self.source.producer
        if not isinstance(self.result.type, IntegerType | FloatType):
            dense = None  # only these have scalar constants
        if dense is not None and dense.is_splat:
            return dense.scalar()
        position = 0
        for index, size in zip(self.indices, self.source.type.shape, strict=True):
            known = integer_constant(index)
            if known is None or not 0 <= known < size:
                return None
            position = position * size + known
        if isinstance(producer, FromElements):
            return producer.elements[position]
        return None if dense is None else dense.scalar(position)


class Insert(shaped.Write, name="tensor.insert"):
    pure = True
    syntax = "$value into $destination[$indices]$attrs : $type(destination)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[1].type]

    def verify(self) -> None:
        super().verify()
        check_types(self, "results", self.results, [self.destination.type])


class ExtractSlice(shaped.Slice, name="tensor.extract_slice"): ...


class InsertSlice(shaped.Slicing, name="tensor.insert_slice"):
    source = operand(TensorType)
    destination = operand(TensorType)
    dynamic_offsets = operands(IndexType)
    dynamic_sizes = operands(IndexType)
    dynamic_strides = operands(IndexType)
    syntax = "$source into $destination$window$attrs : $type(source) into $type(destination)"

    @property
    def whole_type(self) -> Type:
        return self.destination.type

    @property
    def slice_type(self) -> Type:
        return self.source.type

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[1].type]

    def verify(self) -> None:
        super().verify()
        check_types(self, "results", self.results, [self.destination.type])

    def fold(self) -> Value | None:
        if 0 in self.static_sizes:
            return self.destination
        return self.source if self.covers_whole else None


class CollapseShape(shaped.Collapse, name="tensor.collapse_shape"): ...


class ExpandShape(shaped.Expand, name="tensor.expand_shape"): ...


class Splat(Operation, name="tensor.splat"):
    value = operand()
    dynamic_sizes = operands(IndexType)
    pure = True
    syntax = "$value{[$dynamic_sizes]}$attrs : $type(results)"

    def verify(self) -> None:
        _check_sizes(self, self.dynamic_sizes)
        check_types(self, "a value", [self.value], [self.result.type.element])

    def fold(self) -> DenseElements | None:
        constant, type = scalar_constant(self.value), self.result.type
        return (
            DenseElements.from_bits(type, [constant.bits]) if constant and type.is_static else None
        )


def _check_sizes(op: Operation, dynamic_sizes: Sequence[Value]) -> None:
    if not isinstance(op.result.type, TensorType):
        raise op.error(f"must give a ranked tensor, not {op.result.type}")
    shaped.check_mixed(op, "sizes", op.result.type.shape, dynamic_sizes)


class Yield(Terminator, name="tensor.yield"): ...


class Tabulating(Operation):
    """An op whose body computes an element of the result from that element's indices."""

    body = region()
    pure = True
    ends_with = (Yield,)

    def verify(self) -> None:
        check_region(self, self.body, [INDEX] * self.result.type.rank, [self.result.type.element])


class Generate(Tabulating, name="tensor.generate"):
    dynamic_sizes = operands(IndexType)
    syntax = "{ $dynamic_sizes} $body$attrs : $type(results)"

    def verify(self) -> None:
        _check_sizes(self, self.dynamic_sizes)
        super().verify()


class Pad(Tabulating, name="tensor.pad"):
    """Pads a tensor. With `nofold` it makes a new tensor even if it adds nothing."""

    source = operand(TensorType)
    dynamic_low = operands(IndexType)
    dynamic_high = operands(IndexType)
    static_low = attribute(INT_LIST)
    static_high = attribute(INT_LIST)
    nofold = attribute(PRESENCE, default=False)
    operand_counts = segments()
    syntax = "$source{ nofold$nofold} $edges $body$attrs : $type(source) to $type(results)"
    shows = ("static_low", "static_high")

    @property
    def low(self) -> shaped.Mixed:
        return shaped.mix(self.static_low, self.dynamic_low)

    @property
    def high(self) -> shaped.Mixed:
        return shaped.mix(self.static_high, self.dynamic_high)

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        shaped.check_mixed(self, "low edges", self.static_low, self.dynamic_low)
        shaped.check_mixed(self, "high edges", self.static_high, self.dynamic_high)
        if not len(self.static_low) == len(self.static_high) == source.rank:
            raise self.error(f"needs a low and a high edge for each dimension of {source}")
        if any(DYNAMIC < edge < 0 for edge in self.static_low + self.static_high):
            raise self.error("cannot have a negative edge")
        parts = zip(self.static_low, source.shape, self.static_high, strict=True)
        padded = source.with_shape(DYNAMIC if DYNAMIC in part else sum(part) for part in parts)
        is_like = isinstance(result, TensorType) and result.element is source.element
        if not (is_like and compatible_shapes(result.shape, padded.shape)):
            raise self.error(f"specified type {result} does not match the inferred type {padded}")
        super().verify()

    def fold(self) -> Value | None:
        adds_nothing = not any(self.static_low + self.static_high) and not self.nofold
        return self.source if adds_nothing and self.source.type is self.result.type else None

    @classmethod
    def parse_edges(cls, parser: Parser, draft: Draft) -> None:
        for side in ("low", "high"):
            parser.expect(side)
            shaped.parse_mixed(parser, draft, f"static_{side}", f"dynamic_{side}")

    def print_edges(self, printer: Printer) -> str:
        low, high = (shaped.print_mixed(printer, side) for side in (self.low, self.high))
        return f"low{low} high{high}"
