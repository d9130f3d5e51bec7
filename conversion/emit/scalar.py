"""Scalar arithmetic through Python's operators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias, overload

from conversion.dialects import arith, complex, math, vector
from conversion.emit.base import BaseBuilder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import Number, Operation, ScalarAttr, Value
from typeconv import F32, I1, I64, INDEX, ComplexType, FloatType, IntegerType, Type, VectorType
from typeconv.rules import without_sign

Operand: TypeAlias = "Scalar | Number"
Dim: TypeAlias = "int | Scalar"
"""A size or an index. Arithmetic on it emits ops only where it is not known in advance."""

_Kind = type[Operation] | None


class ScalarBuilder(BaseBuilder):
    def scalar(self, value: Value, type: Type | None = None) -> Scalar:
        """Wraps a value as a Scalar.

        `type` is the value's type before conversion, if that says more: `ui32` for an `i32`.
        """
        return Scalar(self, value, type or value.type)

    def constant(self, number: Operand, type: Type) -> Scalar:
        """A number as a value of `type`. A Scalar is returned as it is."""
        if isinstance(number, Scalar):
            return number
        if isinstance(type, ComplexType):
            return make_complex(self.constant(number.real, type.part), number.imag)
        if isinstance(type, VectorType):
            return self.constant(number, type.element).broadcast(type)
        return Scalar(self, self.materialize(ScalarAttr.of(number, without_sign(type))), type)

    def index(self, dim: Dim) -> Value:
        return self.constant(dim, INDEX).value

    def as_dim(self, value: int | Value) -> Dim:
        return value if isinstance(value, int) else self.scalar(value).as_dim()


class Scalar:
    """An SSA value with its source type, which chooses between `divsi`, `divui` and `divf`.

    Python numbers become constants. The operators add no guards: what `arith` leaves undefined
    stays undefined. `/` truncates on integers; `//` and `%` round down, as Python's do.
    """

    __slots__ = ("builder", "type", "value")

    def __init__(self, builder: ScalarBuilder, value: Value, type: Type) -> None:
        self.builder, self.value, self.type = builder, value, type

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no truth value before the program runs; use where()")

    def like(self, number: Operand) -> Scalar:
        return self.builder.constant(number, self.type)

    def apply(
        self,
        kind: type[Operation],
        *others: Operand,
        type: Type | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> Scalar:
        """Emits an op on this scalar and `others`. Its result has `type`, by default this one's."""
        type = type or self.type
        operands = [self.value, *(self.like(other).value for other in others)]
        value = self.builder.emit(kind, operands, without_sign(type), attributes)
        return Scalar(self.builder, value, type)

    def by_type(self, signed: _Kind, unsigned: _Kind, real: _Kind, imaginary: _Kind = None) -> Any:
        element = self.type.element
        if isinstance(element, IntegerType):
            kind = unsigned if element.is_unsigned else signed
        else:
            kind = real if isinstance(element, FloatType) else imaginary
        if kind is None:
            raise TypeError(f"this operator is not defined on {self.type}")
        return kind

    # What is known about it

    @property
    def known(self) -> Number | None:
        constant = scalar_constant(self.value)
        return None if constant is None else ScalarAttr(constant.bits, self.type).value

    @property
    def integer_type(self) -> IntegerType:
        assert isinstance(self.type, IntegerType)
        return self.type

    @property
    def float_type(self) -> FloatType:
        """The type itself, or that of the parts of a complex number."""
        type = self.type.part if isinstance(self.type, ComplexType) else self.type
        assert isinstance(type, FloatType)
        return type

    def as_dim(self) -> Dim:
        index = self.to(INDEX)
        known = index.known
        return known if isinstance(known, int) else index

    # Conversions

    def viewed_as(self, type: Type) -> Scalar:
        """The same value, read with another signedness."""
        return Scalar(self.builder, self.value, type)

    def bitcast(self, type: Type) -> Scalar:
        if without_sign(type) is self.value.type:
            return self.viewed_as(type)
        return self.apply(arith.Bitcast, type=type)

    def to(self, type: Type) -> Scalar:
        """Converts to another type.

        Integers wrap and floats round. A float must be in range to become an integer.
        """
        source = self.type
        if without_sign(type) is self.value.type:
            return self.viewed_as(type)
        if isinstance(type, ComplexType):
            return make_complex(self.real.to(type.part), self.imag.to(type.part))
        if isinstance(source, ComplexType):
            return self.real.to(type)
        if isinstance(source, FloatType) and isinstance(type, FloatType):
            if source.width == type.width:
                return self.to(F32).to(type)
        elif INDEX in (source, type) and FloatType in (source.__class__, type.__class__):
            return self.to(I64).to(type)
        return self.apply(arith.cast_between(source, type), type=type)

    def broadcast(self, type: VectorType) -> Scalar:
        return self.apply(vector.Broadcast, type=type)

    @property
    def real(self) -> Scalar:
        if isinstance(self.type, ComplexType):
            return self.apply(complex.Re, type=self.type.part)
        return self

    @property
    def imag(self) -> Scalar:
        if isinstance(self.type, ComplexType):
            return self.apply(complex.Im, type=self.type.part)
        return self.like(0)

    # Arithmetic

    def __add__(self, other: Operand) -> Scalar:
        return self.apply(self.by_type(arith.AddI, arith.AddI, arith.AddF, complex.Add), other)

    def __sub__(self, other: Operand) -> Scalar:
        return self.apply(self.by_type(arith.SubI, arith.SubI, arith.SubF, complex.Sub), other)

    def __mul__(self, other: Operand) -> Scalar:
        return self.apply(self.by_type(arith.MulI, arith.MulI, arith.MulF, complex.Mul), other)

    def __truediv__(self, other: Operand) -> Scalar:
        return self.apply(self.by_type(arith.DivSI, arith.DivUI, arith.DivF), other)

    def __floordiv__(self, other: Operand) -> Scalar:
        return self.apply(self.by_type(arith.FloorDivSI, arith.DivUI, None), other)

    def __mod__(self, other: Operand) -> Scalar:
        return self.rem(other) if self.integer_type.is_unsigned else self - self // other * other

    def rem(self, other: Operand) -> Scalar:
        """C's remainder, which has the sign of the dividend."""
        return self.apply(self.by_type(arith.RemSI, arith.RemUI, arith.RemF), other)

    def __neg__(self) -> Scalar:
        if isinstance(self.type, IntegerType):
            return 0 - self
        return self.apply(self.by_type(None, None, arith.NegF, complex.Neg))

    def __abs__(self) -> Scalar:
        if isinstance(self.type, IntegerType):
            return self if self.type.is_unsigned else maximum(self, -self)
        return self.apply(self.by_type(None, None, math.AbsF))

    def __and__(self, other: Operand) -> Scalar:
        return self.apply(arith.AndI, other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply(arith.OrI, other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply(arith.XOrI, other)

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lshift__(self, count: Operand) -> Scalar:
        return self.apply(arith.ShLI, count)

    def __rshift__(self, count: Operand) -> Scalar:
        return self.apply(self.by_type(arith.ShRSI, arith.ShRUI, None), count)

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __rsub__(self, other: Number) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: Number) -> Scalar:
        return self.like(other) / self

    def __rfloordiv__(self, other: Number) -> Scalar:
        return self.like(other) // self

    def __rmod__(self, other: Number) -> Scalar:
        return self.like(other) % self

    # Comparisons. As in IEEE 754, only `ne` holds for NaN.

    def compare(self, relation: str, other: Operand) -> Scalar:
        """Compares with `other`, by one of eq, ne, lt, le, gt and ge."""
        kind: type[Operation]
        if isinstance(self.type, IntegerType):
            sign = "" if relation in ("eq", "ne") else "u" if self.type.is_unsigned else "s"
            kind, predicate = arith.CmpI, sign + relation
        else:
            kind, predicate = arith.CmpF, "une" if relation == "ne" else f"o{relation}"
        return self.apply(kind, other, type=I1, attributes={"predicate": predicate})

    def eq(self, other: Operand) -> Scalar:
        return self.compare("eq", other)

    def ne(self, other: Operand) -> Scalar:
        return self.compare("ne", other)

    def __lt__(self, other: Operand) -> Scalar:
        return self.compare("lt", other)

    def __le__(self, other: Operand) -> Scalar:
        return self.compare("le", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.compare("gt", other)

    def __ge__(self, other: Operand) -> Scalar:
        return self.compare("ge", other)


def make_complex(real: Scalar, imag: Operand) -> Scalar:
    return real.apply(complex.Create, imag, type=ComplexType(real.float_type))


def equal(a: Dim, b: Dim) -> Scalar | bool:
    return a.eq(b) if isinstance(a, Scalar) else b.eq(a) if isinstance(b, Scalar) else a == b


@overload
def where(condition: Scalar, on_true: Operand, on_false: Operand) -> Scalar: ...
@overload
def where(condition: Scalar | bool, on_true: Dim, on_false: Dim) -> Dim: ...
def where(condition: Scalar | bool, on_true: Operand, on_false: Operand) -> Operand:
    """Selects one of two values.

    Both sides are computed. If both are Python numbers, the result is an index.
    """
    if not isinstance(condition, Scalar):
        return on_true if condition else on_false
    type = next((x.type for x in (on_true, on_false) if isinstance(x, Scalar)), INDEX)
    sides = (condition.builder.constant(side, type) for side in (on_true, on_false))
    return condition.apply(arith.Select, *sides, type=type)


@overload
def maximum(a: Scalar, b: Operand) -> Scalar: ...
@overload
def maximum(a: Dim, b: Dim) -> Dim: ...
def maximum(a: Any, b: Any) -> Any:
    """The greater of two values. On floats, NaN propagates and 0 is above -0."""
    if not isinstance(a, Scalar):
        return maximum(b, a) if isinstance(b, Scalar) else max(a, b)
    return a.apply(a.by_type(arith.MaxSI, arith.MaxUI, arith.MaximumF), b)


@overload
def minimum(a: Scalar, b: Operand) -> Scalar: ...
@overload
def minimum(a: Dim, b: Dim) -> Dim: ...
def minimum(a: Any, b: Any) -> Any:
    if not isinstance(a, Scalar):
        return minimum(b, a) if isinstance(b, Scalar) else min(a, b)
    return a.apply(a.by_type(arith.MinSI, arith.MinUI, arith.MinimumF), b)


@overload
def clamp(low: Operand, x: Scalar, high: Operand) -> Scalar: ...
@overload
def clamp(low: Dim, x: Dim, high: Dim) -> Dim: ...
def clamp(low: Any, x: Any, high: Any) -> Any:
    """Limits `x` to a range. If the bounds cross, the upper one wins."""
    return minimum(maximum(x, low), high)
