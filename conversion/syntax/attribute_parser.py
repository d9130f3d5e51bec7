"""Reads types, attributes and their aliases."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from conversion.diagnostics.errors import ParseError
from conversion.diagnostics.location import SourceText
from conversion.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DictAttr,
    OpaqueAttr,
    ScalarAttr,
    SymbolRef,
    decode_element,
)
from conversion.ir.verifier import MAX_NESTING
from conversion.syntax import literals
from conversion.syntax.cursor import STRING, Cursor, token
from conversion.syntax.resources import Resources, find_resources, resource_key
from conversion.syntax.sparse import read_sparse
from conversion.syntax.types import parse_type
from typeconv import F64, I64, FloatType, FunctionType, IntegerType, Type

T = TypeVar("T")

_TYPE_NAME = token(r"!?[A-Za-z_][\w$.]*+")
_PLAIN_TYPE = token(r"tensor<[\w?]++>")
_ATTRIBUTE_NAME = token(r"#[\w$.]++")
_NUMBER = token(r"-?0x[0-9a-fA-F]++|[-+]?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?|true\b|false\b")
_ONE_STRING_ENTRY = token(r'\{([A-Za-z_][\w.]*+) = "([^"\\\n]*+)"\}')
_SHORT_LOCATION = token(r"loc\(#[\w$.]++\)")
_MAY_REFER = re.compile(r'[#!]|"0x|//|dense_resource')
_REFERENCE = re.compile(
    rf'"0x(?P<digits>\w{{8}})?@(?P<blob>\d++)"|{STRING}|(?P<comment>//[^\n]*+)'
    r"|(?P<alias>(?:!|(?<![\w$.-])#)[\w$]++)(?![.<])|(?P<resource>\bdense_resource\s*+<)[^>]*+>"
)
_ALIGNMENT_DIGITS = 8
_LONGEST_ALIAS = 1 << 22  # aliases of aliases could otherwise double a text with each line


class AttributeParser(Cursor):
    def __init__(self, source: SourceText, blobs: Sequence[bytes] = ()) -> None:
        super().__init__(source)
        self._blobs = blobs
        self._type_aliases: dict[str, Type] = {}
        self._plain_types: dict[str, Type] = {}
        self._attribute_aliases: dict[str, Attribute] = {}
        self._alias_spans: dict[str, tuple[int, int]] = {}
        self._alias_texts: dict[str, str] = {}
        self._depth = 0

    @contextmanager
    def nested(self) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            raise self.error(f"the text is nested more than {MAX_NESTING} deep")
        self._depth += 1
        yield
        self._depth -= 1

    def checked(self, position: int, read: Callable[[], T], subject: str = "") -> T:
        """Turns a ValueError of `read` into an error at `position`."""
        try:
            return read()
        except ValueError as error:
            raise self.error(f"{subject} {error}".strip(), position) from None

    def alias_definition(self) -> None:
        if self.at("!"):
            name = self.need(_TYPE_NAME, "a type alias")
            self.expect("=")
            self.accept("type")  # the spelling before 2022
            self._type_aliases[name] = self.type()
            return
        name = self.need(_ATTRIBUTE_NAME, "an attribute alias")
        self.expect("=")
        if annotation := self.location():
            self.source.location_aliases[name] = annotation
        else:
            start = self.position
            self._attribute_aliases[name] = self.attribute()
            self._alias_spans[name] = start, self.position
            self._alias_texts.pop(name, None)

    def location(self) -> str | None:
        """Reads an optional `loc(...)`, and gives its text."""
        if not self.at("loc("):
            return None
        if short := self.take(_SHORT_LOCATION):
            return short
        self.expect("loc")
        return f"loc({self.balanced('(')})"

    # Types

    def type(self) -> Type:
        plain = _PLAIN_TYPE.match(self.text, self.position)
        if plain is None:
            return self._any_type()
        if plain[1] not in self._plain_types:
            self._plain_types[plain[1]] = self._any_type()
        self.position = plain.end()
        return self._plain_types[plain[1]]

    def _any_type(self) -> Type:
        if self.at("("):
            return self.function_type()
        start, text = self.position, self.need(_TYPE_NAME, "a type")
        if self.at("<"):
            text += f"<{self.balanced('<')}>"
        return self.checked(start, lambda: parse_type(self.self_contained(text)))

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """Reads the types after an arrow: one, or a list in parentheses."""
        return self.bracketed("(", self.type, ")") if self.at("(") else [self.type()]

    def function_type(self) -> FunctionType:
        with self.nested():
            inputs = self.bracketed("(", self.type, ")")
            self.expect("->")
            return FunctionType(tuple(inputs), tuple(self.result_types()))

    # Attributes

    def attribute(self) -> Attribute:
        start = self.position
        if self.at('"'):
            return self.string()
        if self.at("@"):
            path = [self.symbol()]
            while self.accept("::"):
                path.append(self.symbol())
            return SymbolRef(path[0], tuple(path[1:]))
        if self.at("#"):
            return self._dialect_attribute()
        if self.at("{"):
            return DictAttr.of(self.dictionary())
        if self.at("["):
            with self.nested():
                return tuple(self.bracketed("[", self.attribute, "]"))
        if number := self.take(_NUMBER):
            return self.checked(start, lambda: self._number(number))
        if self.accept("dense"):
            return self.dense()
        if self.accept("dense_resource"):
            return self.checked(start, self._dense_resource)
        if self.accept("sparse <"):
            return self.checked(start, self._sparse)
        if self.accept("opaque <"):  # how constants were elided before 2023
            raise self._elided(self.string(), start)
        if self.accept("array <"):
            return self.checked(start, self._dense_array)
        if self.accept("affine_map"):
            from conversion.syntax import grammar  # HLO has no maps, so most runs spare its import

            text = f"affine_map<{self.balanced('<')}>"
            return self.checked(start, lambda: grammar.parse_affine_map(text))
        if self.accept("unit"):
            return UNIT
        if annotation := self.location():
            return OpaqueAttr(annotation)
        if self.accept("tf32"):  # only ever names the precision of a dot algorithm
            return OpaqueAttr("tf32")
        return self.type()

    def dictionary(self) -> dict[str, Attribute]:
        if plain := _ONE_STRING_ENTRY.match(self.text, self.position):  # JAX names each result so
            self.position = plain.end()
            return {plain[2]: plain[3]}
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start, key = self.position, self.string() if self.at('"') else self.word()
            if key in entries:
                raise self.error(f"duplicate key '{key}' in a dictionary", start)
            entries[key] = value = self.attribute() if self.accept("=") else UNIT
            if isinstance(value, OpaqueAttr) and value.body is not None and self.accept(":"):
                entries[key] = OpaqueAttr(value.name, value.body, self.type())

        with self.nested():
            self.bracketed("{", entry, "}")
        return entries

    def _dialect_attribute(self) -> Attribute:
        start, name = self.position, self.need(_ATTRIBUTE_NAME, "an attribute")
        if self.at("<"):
            text = f"{name}<{self.balanced('<')}>"
            whole = self.checked(start, lambda: self.self_contained(text))
            return OpaqueAttr(name, whole[len(name) + 1 : -1])
        if name in self._attribute_aliases:
            return self._attribute_aliases[name]
        if "." not in name:
            raise self.error(f"undefined attribute alias '{name}'", start)
        return OpaqueAttr(name)

    def _number(self, text: str) -> Attribute:
        if text in ("true", "false"):
            return text == "true"
        type = self.type() if self.accept(":") else F64 if "." in text else I64
        if not isinstance(type, IntegerType | FloatType):
            raise ValueError(f"a number needs an integer or float type, not {type}")
        return ScalarAttr(literals.read_element(text, type), type)

    def _dense_array(self) -> DenseArray:
        element = self.type()
        texts = self.separated(lambda: self.need(_NUMBER, "a number")) if self.accept(":") else []
        self.expect(">")
        bits = [literals.read_element(text, element) for text in texts]
        return DenseArray(element, tuple(decode_element(x, element) for x in bits))

    def dense(self, type: Type | None = None) -> DenseElements:
        """Reads what follows the word `dense`. The type comes last, unless it is given."""
        return self.checked(self.position, lambda: self._dense(type))

    def _dense(self, type: Type | None) -> DenseElements:
        self.expect("<")
        start, end = self.position, self.text.find(">", self.position)
        if end < 0:
            raise ValueError("'dense<' is never closed")
        self.move_to(end + 1)
        type = self._dense_type(type)
        if self.text.startswith('"0x', start):
            return literals.read_dense_bytes(self._hexadecimal(start + 3), type)
        return literals.read_dense_list(re.sub(r"//.*", "", self.text[start:end]), type)

    def _sparse(self) -> DenseElements:
        indices = f"[{self.balanced('[')}]" if self.at("[") else self.take(_NUMBER) or ""
        if indices:
            self.expect(",")
        start, end = self.position, self.text.find(">", self.position)
        if end < 0:
            raise ValueError("'sparse<' is never closed")
        self.move_to(end + 1)
        is_hexadecimal = self.text.startswith('"0x', start)
        values = self._hexadecimal(start + 3) if is_hexadecimal else self.text[start:end]
        return read_sparse(indices, values, self._dense_type())

    def _dense_resource(self) -> DenseElements:
        start = self.position
        self.expect("<")
        name = resource_key(self)
        self.expect(">")
        type = self._dense_type()
        return literals.read_dense_bytes(self._resource(name, start), type)

    def _resource(self, name: str, position: int) -> bytes:
        value = self._resources.get("builtin", {}).get(name)
        if value is None or not self.text.startswith('"0x', value):
            raise self._elided(name, position)
        return self._hexadecimal(value + len('"0x') + _ALIGNMENT_DIGITS)

    def _elided(self, name: str, position: int) -> ParseError:
        return self.error(
            f"the constant '{name}' is elided, so its values are not in the file",
            position,
            "print the module whole: without --mlir-elide-elementsattrs-if-larger, "
            "--mlir-elide-resource-strings-if-larger or large_elements_limit",
        )

    def _dense_type(self, type: Type | None = None) -> Type:
        if type is None:
            self.expect(":")
            type = self.type()
        literals.check_dense_type(type)
        return type

    def _hexadecimal(self, start: int) -> bytes:
        digits = self.text[start : self.text.find('"', start)]
        if digits[:1] == "@" and digits[1:].isdecimal() and int(digits[1:]) < len(self._blobs):
            return self._blobs[int(digits[1:])]
        return bytes.fromhex(digits)

    @cached_property
    def _resources(self) -> Resources:
        return find_resources(self.source)

    # Text that we keep without understanding it

    def self_contained(self, text: str) -> str:
        """Expands each alias, blob and resource in a text, as the output does not define them."""
        if not _MAY_REFER.search(text):
            return text
        self._refuse_foreign_resources(text)
        added = 0

        def spelled(match: re.Match[str]) -> str:
            nonlocal added
            if match["blob"] and int(match["blob"]) < len(self._blobs):
                return f'"0x{match["digits"] or ""}{self._blobs[int(match["blob"])].hex().upper()}"'
            if match["resource"]:
                name = match[0].partition("<")[2][:-1].strip().strip('"')
                return f'dense<"0x{self._resource(name, self.position).hex().upper()}">'
            if not match["alias"]:
                return "" if match["comment"] else match[0]
            body = self._spelled_alias(match[0])
            if (added := added + len(body)) > _LONGEST_ALIAS:
                raise ValueError(f"with its aliases it is longer than {_LONGEST_ALIAS} characters")
            return body

        return _REFERENCE.sub(spelled, text)

    def _spelled_alias(self, name: str) -> str:
        if name in self._type_aliases:
            return str(self._type_aliases[name])
        if name not in self._alias_spans:
            kind = "type" if name.startswith("!") else "attribute"
            raise ValueError(f"undefined {kind} alias '{name}'")
        if name not in self._alias_texts:
            start, end = self._alias_spans[name]
            with self.nested():
                self._alias_texts[name] = self.self_contained(self.text[start:end]).rstrip()
        return self._alias_texts[name]

    def _refuse_foreign_resources(self, text: str) -> None:
        for dialect, entries in self._resources.items():
            is_used = dialect != "builtin" and re.search(rf"[#!]{re.escape(dialect)}[.<]", text)
            if is_used and (named := entries.keys() & re.findall(r"[\w$.-]+", text)):
                raise ValueError(f"cannot keep '{min(named)}', a resource of '{dialect}'")
