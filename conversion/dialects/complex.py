"""Complex numbers: their parts, and the arithmetic that has one meaning in every compiler."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from conversion.interfaces.elementwise import Binary, FloatBinary, FloatUnary
from conversion.ir import Value
from typeconv import ComplexType, FloatType, Type


class Create(Binary, name="complex.create"):
    accepts = FloatType
    syntax = "$lhs, $rhs$attrs : $type(results)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        part = operands[0].type
        assert isinstance(part.element, FloatType)
        return [part.with_element(ComplexType(part.element))]


class Part(FloatUnary):
    accepts = ComplexType
    position: ClassVar[int]

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        whole, element = operands[0].type, operands[0].type.element
        return [whole.with_element(element.part) if isinstance(element, ComplexType) else whole]

    def fold(self) -> Value | None:
        whole = self.source.producer
        return whole.operands[self.position] if isinstance(whole, Create) else None


class Re(Part, name="complex.re"):
    position = 0


class Im(Part, name="complex.im"):
    position = 1


class Neg(FloatUnary, name="complex.neg"):
    accepts = ComplexType


class Arithmetic(FloatBinary):
    accepts = ComplexType


class Add(Arithmetic, name="complex.add"): ...


class Sub(Arithmetic, name="complex.sub"): ...


class Mul(Arithmetic, name="complex.mul"): ...
