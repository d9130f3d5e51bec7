"""Buffers: arrays in memory, which ops change in place and view without copying."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from conversion.dialects.builtin import SymbolUser
from conversion.interfaces import layouts, shaped
from conversion.interfaces.verification import check_types
from conversion.ir import Operation, attribute, operand, operands, segments
from conversion.ir.attribute_kinds import DENSE, PRESENCE, STRING, SYMBOL, SYMBOL_NAME, TYPE
from typeconv import IndexType, MemRefType, TensorType, compatible_shapes

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class _Allocation(shaped.Allocation):
    layout_symbols = operands(IndexType)
    operand_counts = segments()


class Alloc(_Allocation, name="memref.alloc"):
    """Allocates a buffer on the heap, which lives until a `memref.dealloc`."""


class Alloca(_Allocation, name="memref.alloca"):
    """Allocates a buffer on the stack, which lives until the function returns."""


class Dealloc(Operation, name="memref.dealloc"):
    buffer = operand(MemRefType)
    result_count = 0
    syntax = "$buffer$attrs : $type(buffer)"


class Dim(shaped.Dim, name="memref.dim"): ...


class Load(shaped.Read, name="memref.load"): ...


class Store(shaped.Write, name="memref.store"):
    result_count = 0
    syntax = "$value, $destination[$indices]$attrs : $type(destination)"


class Copy(Operation, name="memref.copy"):
    source = operand(MemRefType)
    destination = operand(MemRefType)
    result_count = 0
    syntax = "$source, $destination$attrs : $type(source) to $type(destination)"

    def verify(self) -> None:
        source, destination = self.operand_types
        same_shape = compatible_shapes(source.shape, destination.shape)
        if not same_shape or source.element is not destination.element:
            raise self.error(f"cannot copy {source} to {destination}")


def _check_layout(op: Operation, view: Callable[[MemRefType], MemRefType | None]) -> None:
    source, result = op.operands[0].type, op.result.type
    assert isinstance(source, MemRefType) and isinstance(result, MemRefType)
    actual = view(source)
    if actual is not None and not layouts.describes(
        result, actual, may_assert=isinstance(op, Cast)
    ):
        raise op.error(f"gives a view with the layout of {actual}, not of {result}")


class Cast(shaped.ShapeCast, name="memref.cast"):
    def verify(self) -> None:
        super().verify()
        _check_layout(self, lambda source: source)


class SubView(shaped.Slice, name="memref.subview"):
    def verify(self) -> None:
        super().verify()
        window = self.static_offsets, self.static_sizes, self.static_strides
        _check_layout(self, lambda source: layouts.sliced(source, *window, self.kept_axes))


class CollapseShape(shaped.Collapse, name="memref.collapse_shape"):
    def verify(self) -> None:
        super().verify()
        _check_layout(self, lambda source: layouts.collapsed(source, self.groups))


class ExpandShape(shaped.Expand, name="memref.expand_shape"):
    def verify(self) -> None:
        super().verify()
        shape = self.result.type.shape
        _check_layout(self, lambda source: layouts.expanded(source, self.groups, shape))


class Global(Operation, name="memref.global"):
    """A buffer that has its contents before the program starts."""

    visibility = attribute(STRING, "sym_visibility", default=None)
    is_constant = attribute(PRESENCE, "constant", default=False)
    symbol = attribute(SYMBOL_NAME, "sym_name")
    type = attribute(TYPE)
    value = attribute(DENSE, "initial_value")
    result_count = 0
    syntax = "{$visibility }{constant $is_constant}$symbol : $type = $value$attrs"

    def verify(self) -> None:
        if self.value.type is not TensorType(self.type.shape, self.type.element):
            raise self.error(f"cannot fill {self.type} with a {self.value.type}")

    @classmethod
    def parse_value(cls, parser: Parser, draft: Draft) -> None:
        type = draft.attributes["type"]
        parser.expect("dense")
        draft.attributes["initial_value"] = parser.dense(TensorType(type.shape, type.element))

    def print_value(self, printer: Printer) -> str:
        return printer.attribute(self.value).rpartition(" : ")[0]


class GetGlobal(SymbolUser, name="memref.get_global"):
    symbol = attribute(SYMBOL, "name")
    pure = True
    syntax = "$symbol : $type(results)$attrs"

    def verify_symbols(self, symbols: dict[str, Operation]) -> None:
        found = symbols.get(self.symbol)
        if not isinstance(found, Global):
            raise self.error(f"reads @{self.symbol}, which is not a global of this module")
        check_types(self, "results", self.results, [found.type])
