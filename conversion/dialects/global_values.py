"""The globals of MLIR's `ml_program` dialect and of IREE's `util`, in which importers put weights.

Both dialects also have their own names for the ops of `func`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from conversion.dialects.func import Call, Func, Return
from conversion.ir import (
    Attribute,
    DenseElements,
    OpaqueAttr,
    Operation,
    ScalarAttr,
    attribute,
    operand,
    region,
)
from conversion.ir.attribute_kinds import (
    ANY,
    FUNCTION_TYPE,
    PRESENCE,
    STRING,
    SYMBOL_NAME,
    SYMBOL_PATH,
    TYPE,
)
from typeconv import I1, FunctionType

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


def _parse_typed(parser: Parser) -> Attribute:
    value = parser.attribute()
    if isinstance(value, OpaqueAttr) and parser.accept(":"):
        return OpaqueAttr(value.name, value.body, parser.type())
    return ScalarAttr(value, I1) if isinstance(value, bool) else value


class Global(Operation):
    symbol = attribute(SYMBOL_NAME, "sym_name")
    visibility = attribute(STRING, "sym_visibility", default=None)
    type = attribute(TYPE)
    is_mutable = attribute(PRESENCE, default=False)
    initial = attribute(ANY, "value", default=None)
    result_count = 0

    @classmethod
    def parse_visibility(cls, parser: Parser, draft: Draft) -> None:
        Func.parse_visibility(parser, draft)

    def print_visibility(self, printer: Printer) -> str:
        return self.visibility or "public"


class ProgramGlobal(Global, name="ml_program.global"):
    syntax = "$visibility{ mutable$is_mutable} $symbol$initial : $type$attrs"

    @classmethod
    def parse_initial(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("("):
            draft.attributes["value"] = _parse_typed(parser)
            parser.expect(")")

    def print_initial(self, printer: Printer) -> str:
        return "" if self.initial is None else f"({printer.attribute(self.initial)})"


class UtilGlobal(Global, name="util.global"):
    initial = attribute(ANY, "initial_value", default=None)
    syntax = "$visibility{ mutable$is_mutable} $symbol$attrs$initial"
    shows = ("type",)

    @classmethod
    def parse_initial(cls, parser: Parser, draft: Draft) -> None:
        """Parses the type, the initial value, or both."""
        if parser.accept(":"):
            draft.attributes["type"] = parser.type()
        if parser.accept("="):
            value = draft.attributes["initial_value"] = _parse_typed(parser)
            if isinstance(value, DenseElements | ScalarAttr | OpaqueAttr) and value.type:
                draft.attributes.setdefault("type", value.type)

    def print_initial(self, printer: Printer) -> str:
        value = "" if self.initial is None else f" = {printer.attribute(self.initial)}"
        return f" : {self.type}{value}"


class Access(Operation):
    path = attribute(SYMBOL_PATH, "global")


class Load(Access, name="ml_program.global_load"):
    syntax = "$path : $type(results)$attrs"


class LoadConstant(Load, name="ml_program.global_load_const"): ...


class UtilLoad(Load, name="util.global.load"):
    is_immutable = attribute(PRESENCE, default=False)
    syntax = "{ immutable$is_immutable} $path$attrs : $type(results)"


class Store(Access, name="ml_program.global_store"):
    value = operand()
    result_count = 0
    syntax = "$path = $value : $type(value)$attrs"


class UtilStore(Store, name="util.global.store"):
    syntax = "$value, $path$attrs : $type(value)"


class Address(Access, name="util.global.address"):
    is_immutable = attribute(PRESENCE, default=False)
    pure = True
    syntax = UtilLoad.syntax


class IndirectLoad(Operation, name="util.global.load.indirect"):
    address = operand()
    is_immutable = attribute(PRESENCE, default=False)
    syntax = "{ immutable$is_immutable} $address$attrs : $type(address) -> $type(results)"


class IndirectStore(Operation, name="util.global.store.indirect"):
    value = operand()
    address = operand()
    result_count = 0
    syntax = "$value, $address$attrs : $type(value) -> $type(address)"


class Initializer(Operation, name="util.initializer"):
    """Runs once, before any function is called."""

    type = attribute(FUNCTION_TYPE, "function_type")
    body = region()
    result_count = 0
    isolated = True
    ends_with = (Return,)
    syntax = "$signature$attributes $body"
    shows = ("function_type",)

    @classmethod
    def parse_signature(cls, parser: Parser, draft: Draft) -> None:
        draft.attributes["function_type"] = FunctionType((), ())

    def print_signature(self, printer: Printer) -> str:
        return ""


class ProgramFunc(Func, name="ml_program.func"): ...


class ProgramReturn(Return, name="ml_program.return"): ...


class UtilFunc(Func, name="util.func"): ...


class UtilCall(Call, name="util.call"): ...


class UtilReturn(Return, name="util.return"): ...


class InitializerReturn(Return, name="util.initializer.return"):
    """The terminator of an initializer, as IREE spelled it before 2024."""
