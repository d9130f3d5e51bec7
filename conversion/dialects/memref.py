"""Buffers: arrays in memory, which ops change in place and view without copying."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conversion.dialects import shaped
from conversion.dialects.builtin import SymbolUser
from conversion.dialects.common import check_types
from conversion.ir import Operation, attribute, operand, operands, segments
from conversion.ir.kinds import DENSE, PRESENCE, STRING, SYMBOL, SYMBOL_NAME, TYPE
from typeconv import IndexType, MemRefType, TensorType, compatible_shapes

if TYPE_CHECKING:
    from conversion.syntax.format import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class _Allocation(shaped.Allocation):
    layout_symbols = operands(IndexType)
    operand_counts = segments()


class Alloc(_Allocation, name="memref.alloc"):
    """On the heap, until a `memref.dealloc`."""


class Alloca(_Allocation, name="memref.alloca"):
    """On the stack, until the function returns."""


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


class Cast(shaped.ShapeCast, name="memref.cast"): ...


class SubView(shaped.Slice, name="memref.subview"): ...


class CollapseShape(shaped.Collapse, name="memref.collapse_shape"): ...


class ExpandShape(shaped.Expand, name="memref.expand_shape"): ...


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
