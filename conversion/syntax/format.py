"""An op's custom syntax: one template that both parses and prints.

The template is the text after the op's name, with these placeholders:

    $name            an operand, attribute or region field
    $type(name)      the types of an operand field, or of `results`
    $signature       `(operand types) -> result types`
    $same_type       one type for all operands and results, or else a signature
    $attrs           a dictionary of the attributes that nothing else shows, if there are any
    $attributes      the same, after the keyword `attributes`
    {...}            a group that appears only if its first placeholder has something to show
    $other           the class's own `parse_other(parser, draft)` and `print_other(printer)`;
                     `shows` names the attributes that such methods cover
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from conversion.ir.core import Operation, Value
from conversion.ir.fields import SEGMENTS
from conversion.syntax.field_parser import Draft, FieldParser
from conversion.syntax.field_printer import FieldPrinter
from typeconv import FunctionType
from typeconv.types import spell_types

_PIECE = re.compile(r"\$type\(\w+\)|\$\w+|[{}]|[^${}]+")


class _Piece(NamedTuple):
    parse: Callable[[FieldParser, Draft], None]
    print: Callable[[Operation, FieldPrinter], str]
    is_next: Callable[[FieldParser], bool] = lambda parser: True
    has_content: Callable[[Operation], bool] | None = None  # None for literal text


class Format:
    def __init__(self, op_class: type[Operation]) -> None:
        assert op_class.syntax is not None
        self._class = op_class
        self._shown = {SEGMENTS, *getattr(op_class, "shows", ())}
        self._pieces = self._compile(iter(_PIECE.findall(op_class.syntax)))

    def parse(self, parser: FieldParser, draft: Draft) -> None:
        for piece in self._pieces:
            piece.parse(parser, draft)

    def print(self, op: Operation, printer: FieldPrinter) -> str:
        text = "".join([piece.print(op, printer) for piece in self._pieces]).rstrip()
        return text if text[:1] in ("", " ", "(") else f" {text}"

    def _compile(self, texts: Iterator[str]) -> list[_Piece]:
        pieces = []
        for text in texts:
            if text == "}":
                break
            if text == "{":
                pieces.append(_group(self._compile(texts)))
            else:
                pieces.append(self._placeholder(text[1:]) if text[0] == "$" else _literal(text))
        return pieces

    def _placeholder(self, name: str) -> _Piece:
        schema = self._class.schema
        if name in schema.attributes:
            self._shown.add(schema.attributes[name].key)
        if hasattr(self._class, f"parse_{name}"):
            print_it = getattr(self._class, f"print_{name}")
            return _Piece(getattr(self._class, f"parse_{name}"), print_it)
        if name in ("attrs", "attributes"):
            return self._dictionary("attributes" if name == "attributes" else "")
        if name.startswith("type("):
            return _types(name[5:-1])
        if name in schema.attributes:
            return _attribute(*schema.attributes[name])
        if name in schema.operands:
            return _operands(name, schema.operands[name].variadic)
        if name in schema.regions:
            return _region(name)
        return {"signature": _SIGNATURE, "same_type": _SAME_TYPE}[name]

    def _dictionary(self, keyword: str) -> _Piece:
        def parse(parser: FieldParser, draft: Draft) -> None:
            if parser.at("<{"):  # properties, as some releases print them in custom syntax
                parser.expect("<")
                parser.attributes_into(draft)
                parser.expect(">")
            if parser.accept(keyword) if keyword else parser.at("{"):
                parser.attributes_into(draft)

        def print(op: Operation, printer: FieldPrinter) -> str:
            text = printer.op_attributes(op, [k for k in op.attributes if k not in self._shown])
            return text and f"{keyword and ' '}{keyword} {text}"

        return _Piece(parse, print)


@cache
def format_of(op_class: type[Operation]) -> Format:
    return Format(op_class)


def _literal(text: str) -> _Piece:
    if text == " ":
        return _SPACE
    return _Piece(
        lambda parser, draft: parser.expect(text),
        lambda op, printer: text,
        lambda parser: parser.sees(text),
    )


def _group(pieces: list[_Piece]) -> _Piece:
    first = next(piece for piece in pieces if piece is not _SPACE)
    has_content = next(piece.has_content for piece in pieces if piece.has_content)

    def parse(parser: FieldParser, draft: Draft) -> None:
        if first.is_next(parser):
            for piece in pieces:
                piece.parse(parser, draft)

    def print(op: Operation, printer: FieldPrinter) -> str:
        return "".join([piece.print(op, printer) for piece in pieces]) if has_content(op) else ""

    return _Piece(parse, print)


def _attribute(kind: Any, key: str, default: Any) -> _Piece:
    def parse(parser: FieldParser, draft: Draft) -> None:
        draft.attributes[key] = parser.attribute_of(kind, key)

    return _Piece(
        parse,
        lambda op, printer: kind.print(op.attributes.get(key, default), printer),
        lambda parser: parser.at(("@", "[", '"')),
        lambda op: op.attributes.get(key, default) != default,
    )


def _values(op: Operation, name: str) -> list[Value]:
    found = getattr(op, name)
    return [found] if isinstance(found, Value) else list(found)


def _operands(name: str, variadic: bool) -> _Piece:
    def parse(parser: FieldParser, draft: Draft) -> None:
        draft.fields[name] = parser.values() if variadic else [parser.value()]

    return _Piece(
        parse,
        lambda op, printer: printer.values(_values(op, name)),
        lambda parser: parser.at("%"),
        lambda op: bool(_values(op, name)),
    )


def _types(name: str) -> _Piece:
    def parse(parser: FieldParser, draft: Draft) -> None:
        if name != "results":
            parser.types_of(draft.fields[name])
        elif draft.op_class.result_count == 1:
            draft.result_types = [parser.type()]
        else:
            draft.result_types = parser.result_types() if parser.at("(") else parser.types()

    return _Piece(
        parse,
        lambda op, printer: spell_types(value.type for value in _values(op, name)),
        has_content=lambda op: bool(_values(op, name)),
    )


def _region(name: str) -> _Piece:
    return _Piece(
        lambda parser, draft: draft.regions.append(parser.region(draft.op_class)),
        lambda op, printer: printer.region(getattr(op, name)),
    )


def parse_signature(parser: FieldParser, draft: Draft) -> None:
    start, signature = parser.position, parser.function_type()
    parser.check_types(draft.operands, signature.inputs, start)
    draft.result_types = list(signature.results)


def print_signature(op: Operation, printer: FieldPrinter) -> str:
    return str(FunctionType(tuple(op.operand_types), tuple(op.result_types)))


def _parse_same_type(parser: FieldParser, draft: Draft) -> None:
    if parser.at("("):
        return parse_signature(parser, draft)
    start, type = parser.position, parser.type()
    parser.check_types(draft.operands, [type] * len(draft.operands), start)
    draft.result_types = [type]
    return None


def _print_same_type(op: Operation, printer: FieldPrinter) -> str:
    same = len({*op.operand_types, *op.result_types}) == 1
    return str(op.result.type) if same else print_signature(op, printer)


_SPACE = _Piece(lambda parser, draft: None, lambda op, printer: " ")
_SIGNATURE = _Piece(parse_signature, print_signature)
_SAME_TYPE = _Piece(_parse_same_type, _print_same_type)
