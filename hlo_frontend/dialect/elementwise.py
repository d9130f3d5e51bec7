"""Ops that compute each element of their result from the same element of each operand."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, ClassVar

from conversion.ir import attribute, operand
from conversion.ir.attribute_kinds import INT32
from conversion.syntax.format import parse_signature, print_signature
from hlo_frontend.dialect.attribute_kinds import enum
from hlo_frontend.dialect.base import (
    ANY_ELEMENT,
    BITS,
    BOOLEAN,
    COMPLEX,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMBER,
    SIGNED,
    UNSIGNED,
    Elements,
    HloOp,
    kind_of,
    quantized_axis,
    same_baseline,
)
from hlo_frontend.dialect.precision import RESULT_ACCURACY, check_accuracy
from hlo_frontend.dialect.sizes import Sizes
from hlo_frontend.dialect.type_limits import exceeds_bounds
from typeconv import F32, F64, I1, ComplexType, FloatType, QuantizedType, TensorType, Type
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Elementwise(HloOp):
    """An op that the scalar table lowers, by the element type of its last operand."""

    accepts: ClassVar[Elements] = ANY_ELEMENT
    may_be_scalar: ClassVar[tuple[int, ...]] = ()  # operands that may have rank 0 instead

    def result_element(self, element: Type) -> Type:
        return element

    def infer(self, sizes: Sizes) -> Type:
        last = self.operands[-1]
        self.check_elements(last, self.accepts)
        alike = self.operands[isinstance(self, Select) :]
        if not all(same_baseline(value.type, last.type) for value in alike):
            raise self.error(f"needs one element type, not {spell_types(self.operand_types)}", "C1")
        whole = [
            x for i, x in enumerate(self.operands) if x.type.rank or i not in self.may_be_scalar
        ]
        types = [value.type for value in (*whole, self.result)]
        for bounded in (type for type in types if isinstance(type, TensorType) and type.encoding):
            self.check(
                not any(exceeds_bounds(x, bounded) for x in types),
                f"has a size past the bounds of {bounded}",
                "C1",
            )
        element = self.requantized(self.result_element(last.type.element))
        return sizes.tensor(self.common_shape(sizes, whole, "C1"), element)


class Unary(Elementwise):
    source = operand(TensorType)
    syntax = "$source$attrs : $same_type"


class Binary(Elementwise):
    lhs = operand(TensorType)
    rhs = operand(TensorType)
    syntax = "$lhs, $rhs$attrs : $same_type"


class Function(Unary):
    """A function of real or complex numbers."""

    accuracy = attribute(RESULT_ACCURACY, "result_accuracy", default=None)
    accepts = INEXACT

    def verify(self) -> None:
        super().verify()
        if self.accuracy:
            check_accuracy(self, self.accuracy)


class ToReal(Unary):
    def result_element(self, element: Type) -> Type:
        return element.part if isinstance(element, ComplexType) else element


class Abs(ToReal, name="stablehlo.abs"):
    accepts = SIGNED | INEXACT


class Real(ToReal, name="stablehlo.real"):
    accepts = INEXACT


class Imag(ToReal, name="stablehlo.imag"):
    accepts = INEXACT


class Negate(Unary, name="stablehlo.negate"):
    accepts = NUMBER


class Sign(Unary, name="stablehlo.sign"):
    accepts = SIGNED | INEXACT


class Not(Unary, name="stablehlo.not"):
    accepts = BITS


class CountLeadingZeros(Unary, name="stablehlo.count_leading_zeros"):
    accepts = INTEGER


class Popcnt(Unary, name="stablehlo.popcnt"):
    accepts = INTEGER


class Ceil(Unary, name="stablehlo.ceil"):
    accepts = FLOAT


class Floor(Unary, name="stablehlo.floor"):
    accepts = FLOAT


class RoundAway(Unary, name="stablehlo.round_nearest_afz"):
    accepts = FLOAT


class RoundEven(Unary, name="stablehlo.round_nearest_even"):
    accepts = FLOAT


class Sqrt(Function, name="stablehlo.sqrt"): ...


class Rsqrt(Function, name="stablehlo.rsqrt"): ...


class Cbrt(Function, name="stablehlo.cbrt"): ...


class Exp(Function, name="stablehlo.exponential"): ...


class Exp2(Function, name="stablehlo.exp2"): ...


class Expm1(Function, name="stablehlo.exponential_minus_one"): ...


class Log(Function, name="stablehlo.log"): ...


class Log2(Function, name="stablehlo.log2"): ...


class Log1p(Function, name="stablehlo.log_plus_one"): ...


class Logistic(Function, name="stablehlo.logistic"): ...


class Sine(Function, name="stablehlo.sine"): ...


class Cosine(Function, name="stablehlo.cosine"): ...


class Tan(Function, name="stablehlo.tan"): ...


class Tanh(Function, name="stablehlo.tanh"): ...


class Add(Binary, name="stablehlo.add"):
    accepts = ANY_ELEMENT
    takes_per_axis = True

    def infer(self, sizes: Sizes) -> Type:
        axes = set(map(quantized_axis, self.operand_types)) - {None}
        if (axes or {None}) != {quantized_axis(self.result.type)}:
            raise self.error("needs a result that is quantized along its operands' axis", "C5-C7")
        return super().infer(sizes)


class Subtract(Binary, name="stablehlo.subtract"):
    accepts = NUMBER


class Multiply(Binary, name="stablehlo.multiply"):
    accepts = ANY_ELEMENT


class Divide(Binary, name="stablehlo.divide"):
    accepts = NUMBER


class Remainder(Binary, name="stablehlo.remainder"):
    accepts = NUMBER


class Power(Binary, name="stablehlo.power"):
    accepts = NUMBER


class Atan2(Binary, name="stablehlo.atan2"):
    accepts = INEXACT


class Maximum(Binary, name="stablehlo.maximum"):
    accepts = ANY_ELEMENT


class Minimum(Binary, name="stablehlo.minimum"):
    accepts = ANY_ELEMENT


class And(Binary, name="stablehlo.and"):
    accepts = BITS


class Or(Binary, name="stablehlo.or"):
    accepts = BITS


class Xor(Binary, name="stablehlo.xor"):
    accepts = BITS


class ShiftLeft(Binary, name="stablehlo.shift_left"):
    accepts = INTEGER


class ShiftRightArithmetic(Binary, name="stablehlo.shift_right_arithmetic"):
    accepts = INTEGER


class ShiftRightLogical(Binary, name="stablehlo.shift_right_logical"):
    accepts = INTEGER


class Copy(Unary, name="mhlo.copy"): ...


class Fma(Elementwise, name="stablehlo.fma"):
    lhs = operand(TensorType)
    rhs = operand(TensorType)
    addend = operand(TensorType)
    accepts = NUMBER
    syntax = "$lhs, $rhs, $addend$attrs : $same_type"


class IsFinite(Unary, name="stablehlo.is_finite"):
    accepts = FLOAT

    def result_element(self, element: Type) -> Type:
        return I1


class Complex(Binary, name="stablehlo.complex"):
    syntax = "$lhs, $rhs$attrs : $types"

    def result_element(self, element: Type) -> Type:
        if not isinstance(element, FloatType) or element not in (F32, F64):
            raise self.error(f"needs f32 or f64 parts, not {element}")
        return ComplexType(element)

    @classmethod
    def parse_types(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("("):
            parse_signature(parser, draft)
        else:
            draft.result_types = [parser.type()]

    def print_types(self, printer: Printer) -> str:
        return print_signature(self, printer)


DIRECTIONS, ORDERS = "EQ NE GE GT LE LT", "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED"


class Compare(Binary, name="stablehlo.compare"):
    direction = attribute(enum("comparison_direction", DIRECTIONS), "comparison_direction")
    order = attribute(enum("comparison_type", ORDERS), "compare_type", default="NOTYPE")
    syntax = "$direction, $lhs, $rhs{, $order}$attrs : $signature"

    def result_element(self, element: Type) -> Type:
        orders = {BOOLEAN: "UNSIGNED", SIGNED: "SIGNED", UNSIGNED: "UNSIGNED", COMPLEX: "FLOAT"}
        fitting = orders.get(kind_of(element), "FLOAT TOTALORDER").split()
        if isinstance(element, QuantizedType):  # its values compare as its integers do
            fitting += "SIGNED", "UNSIGNED"
        if self.order not in ("NOTYPE", *fitting):
            raise self.error(f"cannot compare {element} as {self.order}", "C3")
        return I1


class Select(Elementwise, name="stablehlo.select"):
    condition = operand(TensorType)
    on_true = operand(TensorType)
    on_false = operand(TensorType)
    may_be_scalar = (0,)
    syntax = "$condition, $on_true, $on_false$attrs : $types"

    def infer(self, sizes: Sizes) -> Type:
        self.check_elements(self.condition, BOOLEAN)
        return super().infer(sizes)

    @classmethod
    def parse_types(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("("):
            parse_signature(parser, draft)
        else:
            start, types = parser.position, parser.types()
            parser.check_types(draft.operands, [*types, types[-1]], start)
            draft.result_types = types[-1:]

    def print_types(self, printer: Printer) -> str:
        return print_signature(self, printer)


class Clamp(Elementwise, name="stablehlo.clamp"):
    low = operand(TensorType)
    source = operand(TensorType)
    high = operand(TensorType)
    may_be_scalar = (0, 2)
    syntax = "$low, $source, $high$attrs : $same_type"


class Convert(Unary, name="stablehlo.convert"):
    syntax = "$bare_source$attrs : $same_type"

    def result_element(self, element: Type) -> Type:
        declared = self.result.type.element
        if element is not declared and QuantizedType in (type(element), type(declared)):
            raise self.error("cannot quantize or dequantize; the uniform_ ops do that")
        return declared

    @classmethod
    def parse_bare_source(cls, parser: Parser, draft: Draft) -> None:
        """MHLO put the operand in parentheses until 2022."""
        listed = parser.bracketed("(", parser.value, ")") if parser.at("(") else [parser.value()]
        draft.fields["source"] = listed

    def print_bare_source(self, printer: Printer) -> str:
        return printer.value(self.source)


class BitcastConvert(Unary, name="stablehlo.bitcast_convert"):
    """Reinterprets bits.

    If the widths differ, the narrower type has an extra last axis, in little-endian order.
    """

    takes_per_axis = True

    @property
    def keeps_width(self) -> bool:
        return self.source.type.width == self.result.type.width

    def infer(self, sizes: Sizes) -> Type:
        source, result = self.source.type, self.result.type
        ratio, rest = divmod(max(source.width, result.width), min(source.width, result.width))
        is_complex = [isinstance(type.element, ComplexType) for type in (source, result)]
        self.check(not rest, f"cannot regroup the bits of {source} as {result}", "C1")
        self.check(is_complex[0] == is_complex[1], "cannot mix complex and real elements", "C2")
        shape = sizes.shape(self.source)
        if source.width < result.width:
            sizes.same(shape[-1:], [ratio], f"needs a last axis of size {ratio}", "C1")
            return sizes.tensor(shape[:-1], result.element)
        return sizes.tensor(shape if self.keeps_width else [*shape, ratio], result.element)


class ReducePrecision(Unary, name="stablehlo.reduce_precision"):
    exponent_bits = attribute(INT32)
    mantissa_bits = attribute(INT32)
    accepts = FLOAT
    syntax = "$source, format = $format$attrs : $same_type"
    shows = ("exponent_bits", "mantissa_bits")

    def infer(self, sizes: Sizes) -> Type:
        self.check(self.exponent_bits >= 1, "needs at least one exponent bit", "C2")
        self.check(self.mantissa_bits >= 0, "cannot have a negative number of mantissa bits", "C3")
        return super().infer(sizes)

    @classmethod
    def parse_format(cls, parser: Parser, draft: Draft) -> None:
        start, bits = parser.position, re.fullmatch(r"e(\d{1,9})m(\d{1,9})", parser.word())
        if bits is None:
            raise parser.error("expected a format such as e8m23", start)
        draft.attributes.update(zip(cls.shows, map(int, bits.groups()), strict=True))

    def print_format(self, printer: Printer) -> str:
        return f"e{self.exponent_bits}m{self.mantissa_bits}"


class UniformQuantize(HloOp, name="stablehlo.uniform_quantize"):
    """From floats, or from other quantized values."""

    source = operand(TensorType)
    takes_per_axis = True
    takes_sub_channel = True
    syntax = "$source$attrs : $same_type"

    def infer(self, sizes: Sizes) -> Type:
        source, target = self.source.type.element, self.result.type.element
        expressed = source.expressed if isinstance(source, QuantizedType) else source
        if not isinstance(target, QuantizedType) or target.expressed is not expressed:
            raise self.error(f"cannot quantize {source} as {target}", "C2")
        return sizes.tensor(sizes.shape(self.source), target)


class UniformDequantize(HloOp, name="stablehlo.uniform_dequantize"):
    source = operand(TensorType)
    takes_per_axis = True
    takes_sub_channel = True
    syntax = "$source$attrs : $same_type"

    def infer(self, sizes: Sizes) -> Type:
        element = self.source.type.element
        if not isinstance(element, QuantizedType):
            raise self.error(f"needs a quantized operand, not {self.source.type}")
        return self.source.type.with_element(element.expressed)
