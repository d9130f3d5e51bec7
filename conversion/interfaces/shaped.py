"""What the tensor and memref dialects have in common: sizes, slices and reshapes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.interfaces.constants import dense_constant, integer_constant
from conversion.interfaces.verification import check_indices, check_types
from conversion.ir import (
    DenseElements,
    Operation,
    ScalarAttr,
    Value,
    attribute,
    operand,
    operands,
    segments,
)
from conversion.ir.attribute_kinds import INT, INT_LIST, ListOf
from typeconv import (
    DYNAMIC,
    INDEX,
    IndexType,
    MemRefType,
    ShapedType,
    TensorType,
    Type,
    compatible_shapes,
)

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

Mixed = list[int | Value]
"""Numbers of which some are known only at run time."""


def mix(static: Sequence[int], dynamic: Sequence[Value]) -> Mixed:
    values = iter(dynamic)
    return [next(values) if number == DYNAMIC else number for number in static]


def split_mixed(entries: Iterable[int | Value]) -> tuple[tuple[int, ...], list[Value]]:
    """Splits a mixed list into its static numbers and its dynamic operands."""
    listed = list(entries)
    static = tuple(entry if isinstance(entry, int) else DYNAMIC for entry in listed)
    return static, [entry for entry in listed if isinstance(entry, Value)]


def parse_mixed(parser: Parser, draft: Draft, key: str, field: str) -> None:
    entries = parser.bracketed(
        "[", lambda: parser.value() if parser.at("%") else parser.integer(), "]"
    )
    draft.attributes[key], draft.fields[field] = split_mixed(entries)


def print_mixed(printer: Printer, entries: Mixed) -> str:
    return f"[{', '.join(str(x) if isinstance(x, int) else printer.value(x) for x in entries)}]"


def check_mixed(op: Operation, what: str, static: Sequence[int], dynamic: Sequence[Value]) -> None:
    if static.count(DYNAMIC) != len(dynamic):
        raise op.error(f"has {len(dynamic)} operands for {static.count(DYNAMIC)} dynamic {what}")


def _check_containers(op: Operation) -> None:
    """Checks that a `tensor` op has only tensors, and a `memref` op only memrefs."""
    dialect = op.name.partition(".")[0]
    kind = TensorType if dialect == "tensor" else MemRefType
    for value in (*op.operands, *op.results):
        if isinstance(value.type, ShapedType) and not isinstance(value.type, kind):
            raise op.error(f"works on {dialect}s, not on {value.type}")


class Allocation(Operation):
    """A container with no contents yet."""

    dynamic_sizes = operands(IndexType)
    verified_by_form = True
    syntax = "($dynamic_sizes)$attrs : $type(results)"

    @property
    def sizes(self) -> Mixed:
        return mix(self.result.type.shape, self.dynamic_sizes)

    def verify(self) -> None:
        _check_containers(self)
        if not isinstance(self.result.type, ShapedType):
            raise self.error(f"cannot make a {self.result.type}")
        check_mixed(self, "sizes", self.result.type.shape, self.dynamic_sizes)


class Dim(Operation):
    source = operand(ShapedType)
    axis = operand(IndexType)
    pure = True
    syntax = "$attrs $source, $axis : $type(source)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [INDEX]

    def verify(self) -> None:
        _check_containers(self)
        check_types(self, "results", self.results, [INDEX])

    def fold(self) -> ScalarAttr | None:
        axis, shape = integer_constant(self.axis), self.source.type.shape
        known = axis is not None and 0 <= axis < len(shape) and shape[axis] != DYNAMIC
        return ScalarAttr(shape[axis or 0], INDEX) if known else None


class Read(Operation):
    source = operand(ShapedType)
    indices = operands(IndexType)
    verified_by_form = True
    syntax = "$source[$indices]$attrs : $type(source)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type.element]

    def verify(self) -> None:
        _check_containers(self)
        check_indices(self, self.source, self.indices)
        check_types(self, "results", self.results, [self.source.type.element])


class Write(Operation):
    value = operand()
    destination = operand(ShapedType)
    indices = operands(IndexType)
    verified_by_form = True

    def verify(self) -> None:
        _check_containers(self)
        check_indices(self, self.destination, self.indices)
        check_types(self, "a value", [self.value], [self.destination.type.element])


class ShapeCast(Operation):
    """Forgets or asserts sizes; the contents stay."""

    source = operand(ShapedType)
    verified_by_form = True
    pure = True
    syntax = "$source$attrs : $type(source) to $type(results)"

    def verify(self) -> None:
        _check_containers(self)
        source, result = self.source.type, self.result.type
        same_kind = type(source) is type(result) and source.element is result.element
        if not (same_kind and compatible_shapes(source.shape, result.shape)):
            raise self.error(f"cannot cast {source} to {result}")

    def fold(self) -> Value | None:
        return self.source if self.source.type is self.result.type else None


class Windowed(Operation):
    """An op with a strided window. DYNAMIC in its static lists stands for an operand."""

    static_offsets = attribute(INT_LIST)
    static_sizes = attribute(INT_LIST)
    static_strides = attribute(INT_LIST)
    operand_counts = segments()


class Slicing(Windowed):
    """An op on a window of a tensor or a memref. Its slice may leave out dimensions of size 1."""

    verified_by_form = True
    pure = True
    shows = ("static_offsets", "static_sizes", "static_strides")

    if TYPE_CHECKING:  # each op declares these after its other operands
        dynamic_offsets: Sequence[Value]
        dynamic_sizes: Sequence[Value]
        dynamic_strides: Sequence[Value]

    @property
    def whole_type(self) -> Type:
        return self.operands[0].type

    @property
    def slice_type(self) -> Type:
        return self.result.type

    @property
    def offsets(self) -> Mixed:
        return mix(self.static_offsets, self.dynamic_offsets)

    @property
    def sizes(self) -> Mixed:
        return mix(self.static_sizes, self.dynamic_sizes)

    @property
    def strides(self) -> Mixed:
        return mix(self.static_strides, self.dynamic_strides)

    @property
    def kept_axes(self) -> list[int]:
        """The axes of the window that a rank-reducing slice keeps."""
        kept: list[int] = []
        shape = self.slice_type.shape
        for axis, size in enumerate(self.static_sizes):
            if shape[len(kept) : len(kept) + 1] == (size,):
                kept.append(axis)
        return kept

    @property
    def covers_whole(self) -> bool:
        return (
            self.slice_type is self.whole_type
            and self.whole_type.is_static
            and not any(self.static_offsets)
            and set(self.static_strides) <= {1}
        )

    def verify(self) -> None:
        _check_containers(self)
        whole, kept = self.whole_type, self.kept_axes
        for what in ("offsets", "sizes", "strides"):
            static = self.attributes[f"static_{what}"]
            check_mixed(self, what, static, getattr(self, f"dynamic_{what}"))
            if len(static) != whole.rank:
                raise self.error(f"has {len(static)} {what} for {whole}")
        dropped = {size for axis, size in enumerate(self.static_sizes) if axis not in kept}
        fits = len(kept) == self.slice_type.rank and dropped <= {1}
        if not fits or self.slice_type.element is not whole.element:
            raise self.error(f"has a window of {whole} that is not a {self.slice_type}")
        window = self.static_offsets, self.static_sizes, self.static_strides
        for extent, offset, size, stride in zip(whole.shape, *window, strict=True):
            known = size and DYNAMIC not in (extent, offset, size, stride)
            if known and not all(0 <= at < extent for at in (offset, offset + (size - 1) * stride)):
                raise self.error(f"has a window that runs out of {whole}")

    @classmethod
    def parse_window(cls, parser: Parser, draft: Draft) -> None:
        for what in ("offsets", "sizes", "strides"):
            parse_mixed(parser, draft, f"static_{what}", f"dynamic_{what}")

    def print_window(self, printer: Printer) -> str:
        return " ".join(print_mixed(printer, x) for x in (self.offsets, self.sizes, self.strides))


class Slice(Slicing):
    source = operand(ShapedType)
    dynamic_offsets = operands(IndexType)
    dynamic_sizes = operands(IndexType)
    dynamic_strides = operands(IndexType)
    syntax = "$source$window$attrs : $type(source) to $type(results)"

    def fold(self) -> Value | None:
        return self.source if self.covers_whole else None


class Reshape(Operation):
    """Regroups axes.

    Each of `groups` lists the consecutive axes of one side that are one axis of the other.
    """

    source = operand(ShapedType)
    groups = attribute(ListOf(ListOf(INT)), "reassociation")
    verified_by_form = True
    pure = True
    expands: ClassVar[bool]

    def verify(self) -> None:
        _check_containers(self)
        wide, narrow = self.source.type, self.result.type
        if self.expands:
            wide, narrow = narrow, wide
        axes = [axis for group in self.groups for axis in group]
        if narrow.rank == 0 and not self.groups:
            fits = wide.size == 1
        else:
            fits = axes == list(range(wide.rank)) and all(self.groups)
            fits = fits and narrow.shape == collapsed_shape(wide.shape, self.groups)
        if not fits or wide.element is not narrow.element:
            raise self.error(f"cannot regroup {self.source.type} as {self.result.type}")

    def fold(self) -> Value | DenseElements | None:
        dense, inner = dense_constant(self.source), self.source.producer
        if dense is not None and self.result.type.is_static:
            return dense.with_type(self.result.type)
        if isinstance(inner, Reshape) and inner.source.type is self.result.type:
            same_groups = inner.groups == self.groups and not self.expands
            if same_groups or self.result.type.is_static:
                return inner.source
        return self.source if self.source.type is self.result.type else None


def collapsed_shape(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> tuple[int, ...]:
    sizes = ([shape[axis] for axis in group] for group in groups)
    return tuple(DYNAMIC if DYNAMIC in group else math.prod(group) for group in sizes)


class Collapse(Reshape):
    expands = False
    syntax = "$source $groups$attrs : $type(source) into $type(results)"


class Expand(Reshape):
    dynamic_sizes = operands(IndexType)
    static_sizes = attribute(INT_LIST, "static_output_shape")
    expands = True
    syntax = "$source $groups$static_sizes$attrs : $type(source) into $result"

    @property
    def sizes(self) -> Mixed:
        return mix(self.static_sizes, self.dynamic_sizes)

    def verify(self) -> None:
        super().verify()
        check_mixed(self, "sizes", self.static_sizes, self.dynamic_sizes)
        if not compatible_shapes(self.static_sizes, self.result.type.shape):
            raise self.error(f"has an output shape that is not that of {self.result.type}")

    @classmethod
    def parse_static_sizes(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("output_shape"):
            parse_mixed(parser, draft, "static_output_shape", "dynamic_sizes")

    def print_static_sizes(self, printer: Printer) -> str:
        return f" output_shape {print_mixed(printer, self.sizes)}"

    @classmethod
    def parse_result(cls, parser: Parser, draft: Draft) -> None:
        """Parses the result type, which before 2024 was all that gave the output shape."""
        draft.result_types = [parser.type()]
        draft.attributes.setdefault("static_output_shape", draft.result_types[0].shape)

    def print_result(self, printer: Printer) -> str:
        return str(self.result.type)
