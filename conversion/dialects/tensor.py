"""Tensors: immutable arrays, so an op that changes one gives a new one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from conversion.dialects import shaped
from conversion.dialects.arith import dense_constant, integer_constant
from conversion.dialects.common import check_types
from conversion.ir import Operation, ScalarAttr, Value, operand, operands
from typeconv import FloatType, IndexType, IntegerType, TensorType, Type


class Empty(shaped.Allocation, name="tensor.empty"):
    """A tensor that has only a shape. Reading its elements is undefined."""

    pure = True


class Dim(shaped.Dim, name="tensor.dim"): ...


class Cast(shaped.ShapeCast, name="tensor.cast"): ...


class FromElements(Operation, name="tensor.from_elements"):
    elements = operands()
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
