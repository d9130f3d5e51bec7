"""An op holds its attributes as plain Python values. A `Kind` maps those to and from MLIR's."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from conversion.ir.affine import AffineMap
from conversion.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DictAttr,
    OpaqueAttr,
    ScalarAttr,
    SymbolRef,
)
from typeconv import I1, I32, I64, INDEX, FloatType, FunctionType, IntegerType, Type

T = TypeVar("T")

_LONGEST_LIST = 1 << 16  # a splat could otherwise spell billions of entries in a few bytes


class AttributeReader(Protocol):
    """What a kind may ask of the parser."""

    def at(self, prefix: str) -> bool: ...
    def need(self, pattern: re.Pattern[str], description: str) -> str: ...
    def word(self) -> str: ...
    def string(self) -> str: ...
    def symbol(self) -> str: ...
    def integer(self) -> int: ...
    def integers(self) -> tuple[int, ...]: ...
    def bracketed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]: ...
    def balanced(self, opening: str) -> str: ...
    def attribute(self) -> Attribute: ...


class AttributeWriter(Protocol):
    """What a kind may ask of the printer."""

    def attribute(self, attribute: Attribute) -> str: ...


class Kind(Generic[T]):
    """How one kind of attribute is read and written.

    `decode` and `encode` serve the generic form; `parse` and `print`, an op's custom syntax.
    """

    description = "an attribute"
    is_floatless = False  # its values hold no Python float, so `==` is an exact comparison

    def decode(self, attribute: Attribute) -> T:
        """The Python value of an attribute. Raises ValueError if it is of another kind."""
        raise self.mismatch()

    def encode(self, value: T) -> Attribute:
        attribute: Any = value
        return attribute  # type: ignore[no-any-return]

    def parse(self, parser: AttributeReader) -> T:
        return self.decode(parser.attribute())

    def print(self, value: T, printer: AttributeWriter) -> str:
        return printer.attribute(self.encode(value))

    def mismatch(self) -> ValueError:
        return ValueError(f"must be {self.description}")


class Plain(Kind[T]):
    """An attribute that is held as it is."""

    def __init__(self, held: type[T], description: str) -> None:
        self.held, self.description = held, description
        self.is_floatless = held is not object

    def decode(self, attribute: Attribute) -> T:
        if not isinstance(attribute, self.held):
            raise self.mismatch()
        return attribute


class Integer(Kind[int]):
    description = "an integer"
    is_floatless = True

    def __init__(self, type: IntegerType) -> None:
        self.type = type

    def decode(self, attribute: Attribute) -> int:
        if not isinstance(attribute, ScalarAttr) or not isinstance(attribute.value, int):
            raise self.mismatch()
        return attribute.value

    def encode(self, value: int) -> Attribute:
        return ScalarAttr.of(value, self.type)

    def parse(self, parser: AttributeReader) -> int:
        return parser.integer()

    def print(self, value: int, printer: AttributeWriter) -> str:
        return str(value)


class Float(Kind[float]):
    description = "a float"

    def __init__(self, type: FloatType) -> None:
        self.type = type

    def decode(self, attribute: Attribute) -> float:
        if not isinstance(attribute, ScalarAttr) or not isinstance(attribute.value, float):
            raise self.mismatch()
        return attribute.value

    def encode(self, value: float) -> Attribute:
        return ScalarAttr.of(value, self.type)


class IntegerList(Kind[tuple[int, ...]]):
    """`array<i64: ...>`. Older modules spell it `dense<[...]>` or `[...]`."""

    description = "a list of integers"
    is_floatless = True

    def __init__(self, element: IntegerType) -> None:
        self.element = element

    def decode(self, attribute: Attribute) -> tuple[int, ...]:
        if isinstance(attribute, tuple):
            return tuple(int(x) if isinstance(x, bool) else INT.decode(x) for x in attribute)
        if isinstance(attribute, DenseElements) and attribute.type.size <= _LONGEST_LIST:
            attribute = DenseArray(attribute.type.element, tuple(attribute.values()))
        if not isinstance(attribute, DenseArray) or not isinstance(attribute.element, IntegerType):
            raise self.mismatch()
        return tuple(int(value.real) for value in attribute.values)

    def encode(self, value: tuple[int, ...]) -> Attribute:
        return DenseArray(self.element, value)

    def parse(self, parser: AttributeReader) -> tuple[int, ...]:
        return parser.integers()

    def print(self, value: tuple[int, ...], printer: AttributeWriter) -> str:
        return str(list(value))


class ListOf(Kind[tuple[T, ...]]):
    """`[a, b]`, with every member of one kind."""

    def __init__(self, member: Kind[T]) -> None:
        self.member, self.is_floatless = member, member.is_floatless
        self.description = f"a list in which each entry is {member.description}"

    def decode(self, attribute: Attribute) -> tuple[T, ...]:
        if not isinstance(attribute, tuple):
            raise self.mismatch()
        return tuple(map(self.member.decode, attribute))

    def encode(self, value: tuple[T, ...]) -> Attribute:
        return tuple(map(self.member.encode, value))

    def parse(self, parser: AttributeReader) -> tuple[T, ...]:
        return tuple(parser.bracketed("[", lambda: self.member.parse(parser), "]"))

    def print(self, value: tuple[T, ...], printer: AttributeWriter) -> str:
        return f"[{', '.join(self.member.print(member, printer) for member in value)}]"


class Keyword(Kind[str]):
    """One of a few words: `#name<word>`, `#name<tag word>`, or in older modules a string."""

    is_floatless = True

    def __init__(self, name: str, words: str, tag: str = "") -> None:
        self.name, self.words, self.tag = name, words.split(), tag
        self.description = f"one of {', '.join(self.words)}"

    def decode(self, attribute: Attribute) -> str:
        text = attribute.body if isinstance(attribute, OpaqueAttr) else attribute
        words = re.findall(r"\w+", text) if isinstance(text, str) else []
        if not words or words[-1] not in self.words:
            raise self.mismatch()
        return str(words[-1])

    def encode(self, value: str) -> Attribute:
        return OpaqueAttr(self.name, f"{self.tag} {value}".strip())

    def parse(self, parser: AttributeReader) -> str:
        return self.decode(parser.string() if parser.at('"') else parser.word())

    def print(self, value: str, printer: AttributeWriter) -> str:
        return value


class NumberedKeyword(Keyword):
    """One of a few words, which the generic form spells by its position."""

    def __init__(self, words: str, type: IntegerType = I64) -> None:
        super().__init__("", words)
        self.type = type

    def decode(self, attribute: Attribute) -> str:
        if isinstance(attribute, ScalarAttr) and attribute.bits < len(self.words):
            return self.words[attribute.bits]
        return super().decode(attribute)

    def encode(self, value: str) -> Attribute:
        return ScalarAttr(self.words.index(value), self.type)


class Flags(Kind[str]):
    """Comma-separated words such as `#arith.fastmath<nnan,ninf>`, held as that text."""

    is_floatless = True

    def __init__(self, name: str, words: str) -> None:
        self.name, self.words = name, words.split()
        self.description = f"{name}<...> with some of {', '.join(self.words)}"

    def decode(self, attribute: Attribute) -> str:
        if not isinstance(attribute, OpaqueAttr) or attribute.body is None:
            raise self.mismatch()
        words = [word.strip() for word in attribute.body.split(",")]
        if not set(words) <= set(self.words):
            raise self.mismatch()
        return ",".join(words)

    def encode(self, value: str) -> Attribute:
        return OpaqueAttr(self.name, value)

    def parse(self, parser: AttributeReader) -> str:
        return self.decode(OpaqueAttr(self.name, parser.balanced("<")))

    def print(self, value: str, printer: AttributeWriter) -> str:
        return f"<{value}>"


class _Symbol(Kind[str]):
    description = "a symbol such as @name"
    is_floatless = True

    def decode(self, attribute: Attribute) -> str:
        if not isinstance(attribute, SymbolRef) or attribute.nested:
            raise self.mismatch()
        return attribute.name

    def encode(self, value: str) -> Attribute:
        return SymbolRef(value)


class _SymbolName(Plain[str]):
    """A string that custom syntax spells `@name`."""

    def parse(self, parser: AttributeReader) -> str:
        return parser.symbol()

    def print(self, value: str, printer: AttributeWriter) -> str:
        return printer.attribute(SymbolRef(value))


class _Presence(Kind[bool]):
    """A unit attribute. It has no text: custom syntax shows or omits the group around it."""

    description = "a unit attribute"
    is_floatless = True

    def decode(self, attribute: Attribute) -> bool:
        if attribute not in (UNIT, True):
            raise self.mismatch()
        return True

    def encode(self, value: bool) -> Attribute:
        return UNIT

    def parse(self, parser: AttributeReader) -> bool:
        return True

    def print(self, value: bool, printer: AttributeWriter) -> str:
        return ""


class _Typed(Kind[ScalarAttr | DenseElements]):
    description = "a number or dense elements"
    is_floatless = True

    def decode(self, attribute: Attribute) -> ScalarAttr | DenseElements:
        if isinstance(attribute, bool):
            return ScalarAttr(int(attribute), I1)
        if not isinstance(attribute, ScalarAttr | DenseElements):
            raise self.mismatch()
        return attribute


ANY: Kind[Any] = Plain(object, "an attribute")
BOOL = Plain(bool, "true or false")
STRING = Plain(str, "a string")
DICTIONARY = Plain(DictAttr, "a dictionary")
DENSE = Plain(DenseElements, "dense elements")
TYPE = Plain(Type, "a type")
FUNCTION_TYPE = Plain(FunctionType, "a function type")
AFFINE_MAP = Plain(AffineMap, "an affine map")
INT, INT32, INDEX_INT = Integer(I64), Integer(I32), Integer(INDEX)
INT_LIST, INT32_LIST, BOOL_LIST = IntegerList(I64), IntegerList(I32), IntegerList(I1)
SYMBOL = _Symbol()
SYMBOL_NAME = _SymbolName(str, "a string")
SYMBOL_PATH = Plain(SymbolRef, "a symbol such as @name or @outer::@name")
PRESENCE = _Presence()
TYPED = _Typed()
