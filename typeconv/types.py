"""MLIR's builtin and quantized types. They are interned: compare them with `is` or `==`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Self

import attrs
from attrs import frozen

from typeconv.caching import recent
from typeconv.floats import FORMATS, FloatFormat
from typeconv.interning import Interned

DYNAMIC = -(2**63)
"""A size, stride or offset that is known only at run time. The number is MLIR's."""

Shape = tuple[int, ...]


class Type(Interned):
    """The base of all types. One that is not shaped has rank 0, and is its own `element`."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return ()

    @property
    def element(self) -> Type:
        return self

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def size(self) -> int:
        """The number of elements, or DYNAMIC."""
        return math.prod(self.shape) if self.is_static else DYNAMIC

    @property
    def width(self) -> int:
        """The bits in one element."""
        if self.element is self:
            raise TypeError(f"{self} has no width")
        return self.element.width

    @property
    def element_bytes(self) -> int:
        """The bytes that one element takes. One narrower than a byte takes a whole one."""
        return 1 << max(0, (self.width - 1).bit_length() - 3)

    def with_element(self, element: Type) -> Type:
        return element

    def with_shape(self, shape: Iterable[int]) -> Type:
        return TensorType(tuple(shape), self)

    def __repr__(self) -> str:
        return str(self)


class Signedness(Enum):
    SIGNLESS = "i"
    SIGNED = "si"
    UNSIGNED = "ui"


@frozen(eq=False, repr=False)
class IntegerType(Type):
    """An integer. As in HLO, a signless one reads as signed, except `i1`, which is 0 or 1."""

    width: int
    signedness: Signedness = Signedness.SIGNLESS

    @property
    def is_unsigned(self) -> bool:
        return self.signedness is Signedness.UNSIGNED or self is I1

    @property
    def min(self) -> int:
        return 0 if self.is_unsigned else -(1 << self.width - 1)

    @property
    def max(self) -> int:
        return self.min + (1 << self.width) - 1

    def wrap(self, number: int) -> int:
        """The value of this type that has the low bits of `number`."""
        return (number - self.min) % (1 << self.width) + self.min

    def __str__(self) -> str:
        return f"{self.signedness.value}{self.width}"


@frozen(eq=False, repr=False)
class IndexType(IntegerType):
    width: int = 64

    def __str__(self) -> str:
        return "index"


@frozen(eq=False, repr=False)
class FloatType(Type):
    name: str

    @property
    def format(self) -> FloatFormat:
        return FORMATS[self.name]

    @property
    def width(self) -> int:
        return self.format.width

    def __str__(self) -> str:
        return self.name


@frozen(eq=False, repr=False)
class ComplexType(Type):
    part: FloatType

    @property
    def width(self) -> int:
        return 2 * self.part.width

    def __str__(self) -> str:
        return f"complex<{self.part}>"


@frozen(eq=False, repr=False)
class QuantizedType(Type):
    """An integer that stands for `(stored - zero_point) * scale`.

    There is one scale and zero point for the whole tensor, or one for each index of `axis`.
    """

    storage: IntegerType
    expressed: FloatType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    storage_min: int
    storage_max: int
    axis: int | None = None

    @property
    def width(self) -> int:
        return self.storage.width

    def __str__(self) -> str:
        pairs = self._spell_pairs()
        if self.axis is None:
            return self._spell(f", {pairs[0]}")
        return self._spell(f":{self.axis}, {{{','.join(pairs)}}}")

    def _spell(self, parameters: str) -> str:
        storage = f"{'u' if self.storage.is_unsigned else 'i'}{self.storage.width}"
        if (self.storage_min, self.storage_max) != (self.storage.min, self.storage.max):
            storage += f"<{self.storage_min}:{self.storage_max}>"
        return f"!quant.uniform<{storage}:{self.expressed}{parameters}>"

    def _spell_pairs(self) -> list[str]:
        return [
            FORMATS["f64"].spell(scale) + (f":{zero_point}" if zero_point else "")
            for scale, zero_point in zip(self.scales, self.zero_points, strict=True)
        ]


@frozen(eq=False, repr=False)
class SubChannelType(QuantizedType):
    """A quantized type with a scale and a zero point for each block of a tensor.

    `axis` is the first axis that is cut into blocks.
    """

    blocks: tuple[tuple[int, int], ...] = ()  # each such axis, with the size of its blocks
    grid: Shape = ()  # how many blocks each axis has. The pairs are in row-major order

    def __str__(self) -> str:
        items = self._spell_pairs()
        for n in reversed(self.grid):
            items = [f"{{{','.join(items[i : i + n])}}}" for i in range(0, len(items), n)]
        blocks = ",".join(f"{axis}:{size}" for axis, size in self.blocks)
        return self._spell(f":{{{blocks}}}, {items[0]}")


def _spell_size(size: int) -> str:
    return "?" if size == DYNAMIC else str(size)


@frozen(eq=False, repr=False)
class ShapedType(Type):
    shape: Shape
    element: Type

    def with_element(self, element: Type) -> Self:
        return attrs.evolve(self, element=element)

    def with_shape(self, shape: Iterable[int]) -> Self:
        """The same kind of container, without the layout or encoding that the old shape had."""
        return type(self)(tuple(shape), self.element)

    def _spell(self, container: str, suffix: str = "") -> str:
        sizes = "".join(f"{_spell_size(size)}x" for size in self.shape)
        return f"{container}<{sizes}{self.element}{suffix}>"


@frozen(eq=False, repr=False)
class TensorType(ShapedType):
    encoding: str | None = None

    @recent
    def __str__(self) -> str:
        return self._spell("tensor", f", {self.encoding}" if self.encoding else "")


@frozen(eq=False, repr=False)
class VectorType(ShapedType):
    def __str__(self) -> str:
        return self._spell("vector")


@frozen(eq=False, repr=False)
class MemRefType(ShapedType):
    """A buffer. Without `layout` it is contiguous and row-major."""

    layout: Shape | None = None
    offset: int = 0
    space: str | None = None

    @property
    def strides(self) -> Shape:
        return row_major_strides(self.shape) if self.layout is None else self.layout

    def __str__(self) -> str:
        space = f", {self.space}" if self.space else ""
        if self.layout is None:
            return self._spell("memref", space)
        strides = ", ".join(map(_spell_size, self.layout))
        offset = f", offset: {_spell_size(self.offset)}" if self.offset else ""
        return self._spell("memref", f", strided<[{strides}]{offset}>{space}")


@frozen(eq=False, repr=False)
class UnrankedTensorType(Type):
    element: Type

    def with_element(self, element: Type) -> Type:
        return UnrankedTensorType(element)

    def __str__(self) -> str:
        return f"tensor<*x{self.element}>"


@frozen(eq=False, repr=False)
class TupleType(Type):
    members: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple<{spell_types(self.members)}>"


@frozen(eq=False, repr=False)
class FunctionType(Type):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({spell_types(self.inputs)}) -> {spell_results(self.results)}"


@frozen(eq=False, repr=False)
class OpaqueType(Type):
    """A type known only by its text, such as `!stablehlo.token`."""

    text: str

    def __str__(self) -> str:
        return self.text


def spell_types(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


def spell_results(types: Sequence[Type]) -> str:
    """Spells the types after an arrow: only a single result goes without parentheses."""
    if len(types) == 1 and not isinstance(types[0], FunctionType):
        return str(types[0])
    return f"({spell_types(types)})"


def row_major_strides(shape: Shape) -> Shape:
    inner_shapes = (shape[axis + 1 :] for axis in range(len(shape)))
    return tuple(DYNAMIC if DYNAMIC in inner else math.prod(inner) for inner in inner_shapes)


def compatible_shapes(first: Sequence[int], second: Sequence[int]) -> bool:
    """Whether the two can be the same shape at run time."""
    return len(first) == len(second) and all(
        a == b or DYNAMIC in (a, b) for a, b in zip(first, second, strict=True)
    )


def unsigned(width: int) -> IntegerType:
    return IntegerType(width, Signedness.UNSIGNED)


I1, I8, I16, I32, I64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
INDEX = IndexType()
BF16, F16, F32, F64 = (FloatType(name) for name in ("bf16", "f16", "f32", "f64"))
