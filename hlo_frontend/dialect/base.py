"""What all HLO ops share: kinds of element, type inference and common checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import ClassVar

from conversion.dialects.common import Terminator
from conversion.dialects.quant import axis_mismatch
from conversion.ir import Operation, Region, Value
from typeconv import (
    DYNAMIC,
    I1,
    ComplexType,
    FloatType,
    IntegerType,
    QuantizedType,
    Shape,
    TensorType,
    TupleType,
    Type,
    compatible_shapes,
)
from typeconv.caching import recent
from typeconv.types import spell_types


class Elements(Flag):
    """Kinds of element type. A quantized element counts as the float that it expresses."""

    BOOLEAN = auto()
    SIGNED = auto()
    UNSIGNED = auto()
    FLOAT = auto()
    COMPLEX = auto()


BOOLEAN, SIGNED, UNSIGNED, FLOAT, COMPLEX = Elements
INTEGER = SIGNED | UNSIGNED
BITS = BOOLEAN | INTEGER
INEXACT = FLOAT | COMPLEX
NUMBER = INTEGER | INEXACT
ANY_ELEMENT = BOOLEAN | NUMBER


@recent
def kind_of(element: Type) -> Elements:
    if isinstance(element, IntegerType):
        return BOOLEAN if element is I1 else UNSIGNED if element.is_unsigned else SIGNED
    if isinstance(element, FloatType | QuantizedType):
        return FLOAT
    return COMPLEX if isinstance(element, ComplexType) else Elements(0)


def same_elements(first: Type, second: Type) -> bool:
    """Quantized elements may differ in their scales and zero points."""
    a, b = first.element, second.element
    if isinstance(a, QuantizedType) and isinstance(b, QuantizedType):
        return (a.storage, a.expressed) == (b.storage, b.expressed)
    return a is b


def compatible(first: Type, second: Type) -> bool:
    """Whether the two can be one type at run time."""
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        return same_elements(first, second) and compatible_shapes(first.shape, second.shape)
    if isinstance(first, TupleType) and isinstance(second, TupleType):
        return all_compatible(first.members, second.members)
    return first is second


def all_compatible(first: Sequence[Type], second: Sequence[Type]) -> bool:
    return len(first) == len(second) and all(map(compatible, first, second))


def is_promotable(narrow: Type, wide: Type) -> bool:
    """Whether a reduction of `narrow` elements may work on `wide` ones."""
    kinds = kind_of(narrow) | kind_of(wide)
    return (kinds in INTEGER or len(kinds) == 1) and narrow.width <= wide.width


def scalar_tensor(element: Type) -> TensorType:
    return TensorType((), element)


def other_axes(rank: int, *listed: Iterable[int]) -> list[int]:
    return sorted(set(range(rank)).difference(*listed))


class Return(Terminator, name="stablehlo.return"): ...


class HloOp(Operation):
    """An op of the StableHLO specification, or one built on it."""

    verified_by_form = True
    pure = True
    ends_with: ClassVar[tuple[type[Operation], ...]] = (Return,)
    gives_tensors: ClassVar[bool] = True  # and never a tuple or a token

    def infer(self) -> Type | Sequence[Type]:
        """Checks the operands and attributes, and gives the result types that they imply."""
        return self.result_types

    def verify(self) -> None:
        for type in self.result_types if self.gives_tensors else ():
            if not isinstance(type, TensorType) or not kind_of(type.element):
                raise self.error(f"must give a ranked tensor of numbers, not {type}")
            if problem := axis_mismatch(type):
                raise self.error(problem)
        inferred = self.infer()
        expected = [inferred] if isinstance(inferred, Type) else inferred
        if not all_compatible(expected, self.result_types):
            declared = spell_types(self.result_types)
            raise self.error(f"gives {spell_types(expected)}, but is declared to give {declared}")

    def check(self, condition: object, message: str, spec: str = "") -> None:
        if not condition:
            raise self.error(message, spec)

    def check_axes(self, what: str, axes: Sequence[int], rank: int, spec: str = "") -> None:
        """They must be distinct, and below `rank`."""
        if len(set(axes) & set(range(rank))) != len(axes):
            raise self.error(f"{what} {list(axes)} must be distinct axes below {rank}", spec)

    def check_count(self, what: str, items: Sequence[object], count: int, spec: str = "") -> None:
        if len(items) != count:
            raise self.error(f"has {len(items)} {what}, but needs {count}", spec)

    def check_elements(self, value: Value, accepted: Elements) -> None:
        if not kind_of(value.type.element) & accepted:
            wanted = " or ".join(str(kind.name).lower() for kind in accepted)
            raise self.error(f"works on {wanted} elements, not on {value.type}")

    def check_index_vector(self, what: str, value: Value, length: int, spec: str = "") -> None:
        """A tensor that holds one size, offset or stride for each axis."""
        if value.type.shape != (length,) or kind_of(value.type.element) not in INTEGER:
            raise self.error(f"needs {length} integers as its {what}, not {value.type}", spec)

    def common_shape(self, values: Sequence[Value], spec: str = "") -> Shape:
        """The one shape of some operands, with every size that any of them knows."""
        shapes = [value.type.shape for value in values]
        merged = tuple(map(max, zip(*shapes, strict=False))) if len(shapes) > 1 else shapes[0]
        if not all(compatible_shapes(shape, merged) for shape in shapes):
            types = spell_types(value.type for value in values)
            raise self.error(f"needs operands of one shape, not {types}", spec)
        return merged

    def check_region(
        self, region: Region, takes: Sequence[Type], gives: Sequence[Type], spec: str = ""
    ) -> None:
        yielded = [value.type for value in region.yielded]
        if not (all_compatible(region.arg_types, takes) and all_compatible(yielded, gives)):
            raise self.error(
                f"has a region from ({spell_types(region.arg_types)}) to ({spell_types(yielded)}),"
                f" but needs one from ({spell_types(takes)}) to ({spell_types(gives)})",
                spec,
            )

    def combined_elements(self, body: Region, inputs: Sequence[Value], spec: str) -> list[Type]:
        """The element types on which a region that combines two sets of elements works."""
        elements = [
            wide.element if is_promotable(value.type.element, wide.element) else value.type.element
            for value, wide in zip(inputs, body.arg_types, strict=False)
            if kind_of(wide.element)
        ]
        self.check_count("region arguments", body.args, 2 * len(inputs), spec)
        scalars = [scalar_tensor(element) for element in elements]
        self.check_region(body, scalars * 2, scalars, spec)
        return elements


def size_sum(sizes: Iterable[int]) -> int:
    listed = list(sizes)
    return DYNAMIC if DYNAMIC in listed else sum(listed)
