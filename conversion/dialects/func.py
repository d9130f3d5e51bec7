"""Functions and calls."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from conversion.diagnostics.strings import unquote
from conversion.dialects.builtin import SymbolUser
from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import DictAttr, Operation, Region, attribute, operands, region
from conversion.ir.attribute_kinds import (
    DICTIONARY,
    FUNCTION_TYPE,
    STRING,
    SYMBOL,
    SYMBOL_NAME,
    ListOf,
)
from conversion.ir.attributes import GIVEN_NAME
from conversion.ir.blocks import exits_of
from typeconv import FunctionType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Argument, Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


_NAMED_LOCATION = re.compile(r'loc\(("(?:[^"\\]|\\.)*")[()]')


def _given_names(attributes: Sequence[DictAttr]) -> list[str]:
    return [str(entry.as_dict().get(GIVEN_NAME, "")) for entry in attributes]


class Return(Terminator, name="func.return"):
    pass


class FunctionLike(Operation):
    """A named body with a signature. One whose body is empty is a declaration."""

    symbol = attribute(SYMBOL_NAME, "sym_name")
    type = attribute(FUNCTION_TYPE, "function_type")
    visibility = attribute(STRING, "sym_visibility", default=None)
    argument_attributes = attribute(ListOf(DICTIONARY), "arg_attrs", default=())
    result_attributes = attribute(ListOf(DICTIONARY), "res_attrs", default=())
    body = region()
    result_count = 0
    isolated = True
    syntax = "$visibility$symbol$definition"
    shows = ("function_type", "arg_attrs", "res_attrs")

    @property
    def is_declaration(self) -> bool:
        return self.body.first is None

    @property
    def is_public(self) -> bool:
        return self.visibility in (None, "public")

    @property
    def argument_names(self) -> list[str]:
        return _given_names(self.argument_attributes) or [""] * len(self.type.inputs)

    @property
    def result_names(self) -> list[str]:
        return _given_names(self.result_attributes) or [""] * len(self.type.results)

    def verify(self) -> None:
        for attributes, types in (
            (self.argument_attributes, self.type.inputs),
            (self.result_attributes, self.type.results),
        ):
            if attributes and len(attributes) != len(types):
                raise self.error(f"has {len(attributes)} attribute sets for {len(types)} types")
        if self.is_declaration:
            return
        if not all(end.is_terminator for end in exits_of(self.body)):
            raise self.error(f"@{self.symbol} must end with a return")
        check_region(self, self.body, self.type.inputs, self.type.results)

    @classmethod
    def parse_visibility(cls, parser: Parser, draft: Draft) -> None:
        for word in ("public", "private", "nested"):
            if parser.accept(word):
                draft.attributes["sym_visibility"] = word

    def print_visibility(self, printer: Printer) -> str:
        return f"{self.visibility} " if self.visibility else ""

    @classmethod
    def parse_definition(cls, parser: Parser, draft: Draft) -> None:
        arguments: list[Argument] = []

        def entry() -> tuple[Type, DictAttr]:
            if parser.at("%"):
                arguments.append(parser.argument())
                _, type, _, annotation = arguments[-1]
            else:
                type, annotation = parser.type(), None
            attributes = parser.dictionary() if parser.at("{") else {}
            if named := _NAMED_LOCATION.match(annotation or parser.location() or ""):
                attributes[GIVEN_NAME] = unquote(named[1])
            return type, DictAttr.of(attributes)

        inputs, results = parser.bracketed("(", entry, ")"), []
        if parser.accept("->"):
            listed = parser.at("(")
            results = parser.bracketed("(", entry, ")") if listed else [(parser.type(), DictAttr())]
        types = (tuple(type for type, _ in entries) for entries in (inputs, results))
        draft.attributes["function_type"] = FunctionType(*types)
        for key, entries in (("arg_attrs", inputs), ("res_attrs", results)):
            if any(attributes.entries for _, attributes in entries):
                draft.attributes[key] = tuple(attributes for _, attributes in entries)
        if parser.accept("attributes"):
            parser.attributes_into(draft)
        has_body = parser.at("{") and not parser.at("{-#")
        draft.regions.append(parser.region(cls, arguments) if has_body else Region())

    def print_definition(self, printer: Printer) -> str:
        def entries(types: Sequence[Type], attributes: Sequence[DictAttr]) -> list[str]:
            pairs = zip(types, attributes or [DictAttr()] * len(types), strict=True)
            return [
                f"{type} {printer.attribute(extra)}".removesuffix(" {}") for type, extra in pairs
            ]

        inputs = entries(self.type.inputs, self.argument_attributes)
        if not self.is_declaration:
            names = printer.name_arguments(self.body)
            inputs = [f"{name}: {entry}" for name, entry in zip(names, inputs, strict=True)]
        text = f"({', '.join(inputs)})"
        if results := entries(self.type.results, self.result_attributes):
            is_bare = len(results) == 1 and not results[0].endswith("}")
            text += f" -> {results[0]}" if is_bare else f" -> ({', '.join(results)})"
        others = [key for key in self.attributes if key not in self.schema.by_key]
        if others:
            text += f" attributes {printer.op_attributes(self, others)}"
        return text if self.is_declaration else f"{text} {printer.region(self.body, label=False)}"


class Func(FunctionLike, name="func.func"):
    takes_blocks = True


class CallLike(SymbolUser):
    """An op that means the same as the body of the function `callee` on its operands."""

    arguments = operands()
    callee = attribute(SYMBOL)
    verified_by_form = True
    result_count = None

    def verify_symbols(self, symbols: dict[str, Operation]) -> None:
        function = symbols.get(self.callee)
        if not isinstance(function, Func):
            raise self.error(f"calls @{self.callee}, which is not a function of this module")
        check_types(self, "operands", self.operands, function.type.inputs)
        check_types(self, "results", self.results, function.type.results)


class Call(CallLike, name="func.call"):
    syntax = "$callee($arguments)$attrs : $signature"


def rename_functions(module: Operation, names: Mapping[str, str]) -> None:
    """Gives functions new names, in their calls too."""
    for op in module.skim():
        if isinstance(op, Func | CallLike):
            key = op.schema.attributes["callee"].key if isinstance(op, CallLike) else "sym_name"
            op.set_attribute(key, names.get(op.attributes[key], op.attributes[key]))
