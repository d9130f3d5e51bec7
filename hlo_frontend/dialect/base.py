"""What all HLO ops share: kinds of element, type inference and common checks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import ClassVar

from conversion.dialects.quant import axis_mismatch
from conversion.emit import Dim
from conversion.interfaces.traits import Terminator
from conversion.ir import Operation, Region, Value
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.dialect.type_limits import exceeds_bounds, type_problem
from typeconv import (
    I1,
    INDEX,
    ComplexType,
    FloatType,
    IntegerType,
    QuantizedType,
    SubChannelType,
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
    return first.element is second.element


def same_baseline(first: Type, second: Type) -> bool:
    """Like `same_elements`, but quantized ones may differ in their scales and zero points."""
    a, b = first.element, second.element
    if isinstance(a, QuantizedType) and isinstance(b, QuantizedType):
        return (a.storage, a.expressed) == (b.storage, b.expressed)
    return a is b


def quantized_axis(type: Type) -> int | None:
    return type.element.axis if isinstance(type.element, QuantizedType) else None


def compatible(first: Type, second: Type) -> bool:
    """Whether two types can be equal at run time, once dynamic sizes are known."""
    if isinstance(first, TensorType) and isinstance(second, TensorType):
        if (first.encoding or second.encoding) and (
            exceeds_bounds(first, second) or exceeds_bounds(second, first)
        ):
            return False
        return same_elements(first, second) and compatible_shapes(first.shape, second.shape)
    if isinstance(first, TupleType) and isinstance(second, TupleType):
        return all_compatible(first.members, second.members)
    return first is second


def all_compatible(first: Sequence[Type], second: Sequence[Type]) -> bool:
    return len(first) == len(second) and all(map(compatible, first, second))


def is_promotable(narrow: Type, wide: Type) -> bool:
    """Whether a reduction of `narrow` elements may work on `wide` ones."""
    if isinstance(narrow, QuantizedType) or isinstance(wide, QuantizedType):
        expressed = [x.expressed if isinstance(x, QuantizedType) else None for x in (narrow, wide)]
        return expressed[0] is expressed[1] and narrow.width <= wide.width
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
    gives_tensors: ClassVar[bool] = True  # its results are never tuples or tokens
    takes_per_axis: ClassVar[bool] = False  # it accepts per-axis quantized tensors

    @property
    def takes_sub_channel(self) -> bool:
        """Whether its quantized tensors may have a scale for each block."""
        return not self.gives_tensors

    def infer(self, sizes: Sizes) -> Type | Sequence[Type]:
        """Checks the operands and attributes, and gives the result types that they imply."""
        return self.result_types

    def verify(self) -> None:
        for type in self.result_types if self.gives_tensors else ():
            if not isinstance(type, TensorType) or not kind_of(type.element):
                raise self.error(f"must give a ranked tensor of numbers, not {type}")
        # Only ops that take sizes as operands, and so are not verified by form, may take indices.
        for value in (*self.operands * self.verified_by_form, *self.results):
            if self.gives_tensors and value.type.element is INDEX:
                raise self.error(f"cannot work on {value.type}")
        for type in (*self.operand_types, *self.result_types):
            if problem := type_problem(type):
                raise self.error(problem)
            if quantized_axis(type) is not None:
                self.check(self.takes_per_axis, f"takes one scale for a whole tensor, not {type}")
                if isinstance(type.element, SubChannelType) and not self.takes_sub_channel:
                    raise self.error(f"cannot work on {type}, which has a scale for each block")
                if problem := axis_mismatch(type):
                    raise self.error(problem)
        self.check_constraints(Sizes(self))

    def check_constraints(self, sizes: Sizes) -> None:
        for value in self.operands:
            if quantized_axis(value.type) is not None:
                sizes.tensor(sizes.shape(value), value.type.element)
        inferred = self.infer(sizes)
        expected = [inferred] if isinstance(inferred, Type) else inferred
        if not all_compatible(expected, self.result_types):
            declared = spell_types(self.result_types)
            raise self.error(f"gives {spell_types(expected)}, but is declared to give {declared}")

    def requantized(self, element: Type, position: int = 0) -> Type:
        """The element type of a result computed from `element`s, with the scale it declares."""
        declared = self.result_types[position].element
        return declared if same_baseline(element, declared) else element

    def check(self, condition: object, message: str, spec: str = "") -> None:
        if not condition:
            raise self.error(message, spec)

    def check_axes(self, what: str, axes: Sequence[int], rank: int, spec: str = "") -> None:
        """Requires the axes to be distinct and below `rank`."""
        if len(set(axes) & set(range(rank))) != len(axes):
            raise self.error(f"{what} {list(axes)} must be distinct axes below {rank}", spec)

    def check_count(self, what: str, items: Sequence[object], count: int, spec: str = "") -> None:
        if len(items) != count:
            raise self.error(f"has {len(items)} {what}, but needs {count}", spec)

    def check_elements(self, value: Value, accepted: Elements) -> None:
        if not kind_of(value.type.element) & accepted or value.type.element is INDEX:
            wanted = " or ".join(str(kind.name).lower() for kind in accepted)
            raise self.error(f"works on {wanted} elements, not on {value.type}")

    def index_vector(
        self, sizes: Sizes, what: str, value: Value, length: int, spec: str = ""
    ) -> Sequence[Dim]:
        """The entries of an operand that holds one size, offset or stride for each axis."""
        assert not self.verified_by_form, "its verifier reads constants"
        if value.type.shape != (length,) or not kind_of(value.type.element) & INTEGER:
            raise self.error(f"needs {length} integers as its {what}, not {value.type}", spec)
        return sizes.entries(value)

    def common_shape(self, sizes: Sizes, values: Sequence[Value], spec: str = "") -> Sequence[Dim]:
        """Requires operands of one shape, and gives it with every size that any of them knows."""
        shape = sizes.shape(values[0])
        for value in values[1:]:
            problem = f"needs operands of one shape, not {values[0].type}, {value.type}"
            shape = sizes.same(shape, sizes.shape(value), problem, spec)
        return shape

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
        """Checks a reduction's region, and gives the element types that it works on."""
        elements = [
            wide.element if is_promotable(value.type.element, wide.element) else value.type.element
            for value, wide in zip(inputs, body.arg_types, strict=False)
            if kind_of(wide.element)
        ]
        self.check_count("region arguments", body.args, 2 * len(inputs), spec)
        scalars = [scalar_tensor(element) for element in elements]
        self.check_region(body, scalars * 2, scalars, spec)
        return elements
