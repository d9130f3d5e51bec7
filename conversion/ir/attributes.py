"""Attributes: the constant data of ops. Booleans, strings and arrays are Python's own."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, TypeAlias

from attrs import field, frozen

from conversion.ir.affine import AffineMap
from typeconv import ComplexType, FloatType, IntegerType, QuantizedType, TensorType, Type
from typeconv.interning import Interned

Number = int | float | complex


def by_bits(value: Any) -> Hashable:
    """A key under which -0 is not 0, and a NaN equals itself but no other."""
    if isinstance(value, float | complex):
        return struct.pack("dd", value.real, value.imag)
    return tuple(map(by_bits, value)) if isinstance(value, tuple) else value


def encode_element(number: Number, element: Type) -> int:
    """The bits that store `number`. A complex number has its real part in the low half."""
    if isinstance(element, ComplexType):
        real, imag = (element.part.format.encode(x) for x in (number.real, number.imag))
        return real | imag << element.part.width
    if isinstance(element, FloatType):
        return element.format.encode(number.real)
    return int(number.real) % (1 << element.width)


def decode_element(bits: int, element: Type) -> Number:
    if isinstance(element, ComplexType):
        imag, real = divmod(bits, 1 << element.part.width)
        return complex(element.part.format.decode(real), element.part.format.decode(imag))
    if isinstance(element, FloatType):
        return element.format.decode(bits)
    storage = element.storage if isinstance(element, QuantizedType) else element
    assert isinstance(storage, IntegerType)
    return storage.wrap(bits)


@frozen(eq=False)
class ScalarAttr(Interned):
    """An integer or a float. It is held as bits, so NaN equals itself and -0 is not 0."""

    bits: int
    type: Type

    @staticmethod
    def of(number: Number, type: Type) -> ScalarAttr:
        return ScalarAttr(encode_element(number, type), type)

    @property
    def value(self) -> Number:
        return decode_element(self.bits, self.type)


LARGE_BYTES = 1 << 10
"""From this size on, a constant counts as a weight."""

_MOST_HASHED_BYTES = 1 << 14


@frozen(repr=False, eq=False)
class DenseElements:
    """A constant tensor, as little-endian bytes. A splat stores its one element once."""

    type: Type
    data: bytes | memoryview  # a read-only view borrows the memory of an array or of a file
    name: str = ""  # what the user calls it. Like a location, it is neither printed nor compared

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DenseElements) or self.type != other.type:
            return False
        return self.data is other.data or self.data == other.data

    def __hash__(self) -> int:
        """Hashes a sample of the bytes, so that weights need not be read whole.

        The step is odd, so the sample meets every byte position of a word.
        """
        step = len(self.data) // _MOST_HASHED_BYTES | 1
        return hash((self.type, bytes(self.data[::step])))

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseElements, (self.type, bytes(self.data), self.name)

    @staticmethod
    def from_bits(type: Type, elements: Iterable[int]) -> DenseElements:
        size = type.element_bytes
        return DenseElements.from_bytes(
            type, b"".join(e.to_bytes(size, "little") for e in elements)
        )

    @staticmethod
    def from_bytes(type: Type, data: bytes | memoryview, name: str = "") -> DenseElements:
        if type.size == 0:
            return DenseElements(type, b"")
        first = bytes(data[: type.element_bytes])
        starts = range(0, len(data), step := len(first) * _MOST_HASHED_BYTES)
        pieces = (bytes(data[start : start + step]) for start in starts)
        repeats = all(piece == first * (len(piece) // len(first)) for piece in pieces)
        return DenseElements(type, first if repeats else data, name)

    @staticmethod
    def of(numbers: Iterable[Number], element: Type, shape: Iterable[int]) -> DenseElements:
        """Builds a constant from all its elements in row-major order, or from one for a splat."""
        type = TensorType(tuple(shape), element)
        return DenseElements.from_bits(type, (encode_element(x, element) for x in numbers))

    @property
    def is_splat(self) -> bool:
        return len(self.data) == self.type.element_bytes

    def scalar(self, position: int = 0) -> ScalarAttr:
        """The element at a row-major position."""
        size = self.type.element_bytes
        start = 0 if self.is_splat else position * size
        bits = int.from_bytes(self.data[start : start + size], "little")
        return ScalarAttr(bits % (1 << self.type.width), self.type.element)

    def values(self) -> list[Number]:
        return [self.scalar(position).value for position in range(self.type.size)]

    def with_type(self, type: Type) -> DenseElements:
        """The same bytes, read as another shape or as another element of the same width."""
        return DenseElements(type, self.data if type.size else b"", self.name)


@frozen
class DenseArray:
    """`array<i64: 1, 2>`."""

    element: Type
    values: tuple[Number, ...] = field(eq=by_bits)


@frozen(cache_hash=True)
class DictAttr:
    entries: tuple[tuple[str, Attribute], ...] = field(default=(), eq=by_bits)

    @staticmethod
    def of(entries: Mapping[str, Attribute]) -> DictAttr:
        return DictAttr(tuple(sorted(entries.items(), key=lambda entry: entry[0])))

    def as_dict(self) -> dict[str, Attribute]:
        return dict(self.entries)


@frozen
class SymbolRef:
    """`@name`, or `@name::@inner` for a symbol within another."""

    name: str
    nested: tuple[str, ...] = ()


@frozen
class OpaqueAttr:
    """An attribute known only by its text: `#name<body>`, or a keyword such as `unit`."""

    name: str
    body: str | None = None
    type: Type | None = None

    def __str__(self) -> str:
        text = self.name if self.body is None else f"{self.name}<{self.body}>"
        return text if self.type is None else f"{text} : {self.type}"


UNIT = OpaqueAttr("unit")

Attribute: TypeAlias = (
    "bool | str | Type | AffineMap | ScalarAttr | DenseElements | DenseArray | DictAttr"
    " | SymbolRef | OpaqueAttr | tuple[Attribute, ...]"
)


GIVEN_NAME = "<name>"
"""The key of what the user calls an argument or a result. Like a location, it is not printed."""
