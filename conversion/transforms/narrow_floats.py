"""Floats that a machine cannot compute with: they are stored as they are, and computed in f32.

Widening and rounding are integer code, which needs no runtime library and keeps subnormals.
"""

from collections.abc import Callable

from conversion.dialects import arith
from conversion.dialects.linalg_named import Named
from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit.functions import bits_of, is_nan
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter, Target
from conversion.rewrite.rules import RuleSet, require
from typeconv import F32, F64, FloatType, IntegerType, Type, unsigned
from typeconv.floats import Specials

IsNarrow = Callable[[FloatType], bool]


def emulation(legality: Target, is_narrow: IsNarrow) -> RuleSet:
    """Makes arithmetic on narrow floats illegal, and gives the rules for it."""
    rules = RuleSet()

    def emulated(type: Type) -> bool:
        return isinstance(type, FloatType) and type.width < 32 and is_narrow(type)

    def only_moves_bits(op: Operation) -> bool:
        for value in (*op.operands, *op.results):
            if emulated(value.type):
                return isinstance(op, arith.Select | arith.Bitcast)
        return True

    def keeps_its_name(op: Operation) -> bool:
        return all(map(only_moves_bits, op.regions[0].body()))

    legality.legal(Elementwise, when=only_moves_bits).legal(Named, when=keeps_its_name)

    @rules.rule(Named)
    def with_explicit_body(op: Named, new: Named, b: Rewriter) -> list[Value]:
        """Turns a named op into a generic, since a name cannot show that its body has changed."""
        require(not keeps_its_name(op), "it computes with no narrow float")
        return b.generic(op.inputs, op.outputs, op.maps, op.body, op.reductions)

    @rules.rule(Elementwise, benefit=2)
    def in_f32(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
        first, *others = (widen(x) if emulated(x.type) else x for x in map(b.scalar, new.operands))
        result = op.result.type
        wide = F32 if emulated(result) else result
        if isinstance(op, arith.FloatCast):
            x = first if emulated(result) and first.type is F64 else first.to(wide)
        else:
            x = first.apply(type(op), *others, type=wide, attributes=op.attributes)
        return (
            narrow(x, result) if isinstance(result, FloatType) and emulated(result) else x
        ).value

    return rules


def widen(x: Scalar) -> Scalar:
    """The same number as an f32."""
    own, wide = x.float_type.format, F32.format
    bits = x.bitcast(unsigned(own.width)).to(unsigned(32))
    shift = wide.mantissa_bits - own.mantissa_bits
    if not own.signed:  # its least value is a subnormal f32
        number = where(bits.eq(0), 1 << shift - 1, bits << shift)
        return where(bits.eq(own.nan_bits), wide.nan_bits, number).bitcast(F32)
    if own.bias == wide.bias:
        return (bits << shift).bitcast(F32)

    magnitude = bits & own.sign_bit - 1
    normal = (magnitude << shift) + (wide.bias - own.bias << wide.mantissa_bits)
    subnormal = magnitude.viewed_as(IntegerType(32)).to(F32) * own.smallest_normal * own.epsilon
    number = where(magnitude < 1 << own.mantissa_bits, subnormal.bitcast(normal.type), normal)
    if own.specials is Specials.NAN_IS_NEGATIVE_ZERO:
        number = where(bits.eq(own.nan_bits), wide.nan_bits, number)
    elif own.specials is not Specials.NONE:
        number = where(magnitude > own.largest_bits, wide.nan_bits, number)
    if own.specials is Specials.IEEE:
        number = where(magnitude.eq(own.overflow_bits), wide.overflow_bits, number)
    return (number | (bits & own.sign_bit) << 32 - own.width).bitcast(F32)


def narrow(x: Scalar, type: FloatType) -> Scalar:
    """Rounds to the nearest number of a narrow type, exactly as `FloatFormat.encode` does."""
    own = type.format
    x = x if own.signed else x.to(F64)  # where every value of an unsigned format is normal
    wide = x.float_type.format
    shift, magnitude = wide.mantissa_bits - own.mantissa_bits, bits_of(abs(x))
    is_odd = (magnitude >> shift) & 1 if own.mantissa_bits else 1
    rounded = (minimum(magnitude, wide.overflow_bits) + is_odd + (1 << shift - 1) - 1) >> shift
    number = rounded - (wide.bias - own.bias << own.mantissa_bits)
    if own.signed and own.bias != wide.bias:
        # Adding a number whose last bit is worth one subnormal step makes the hardware round.
        anchor = x.like(own.smallest_normal * 2.0**shift)
        subnormal = bits_of(abs(x) + anchor) - bits_of(anchor)
        number = where(abs(x) < own.smallest_normal, subnormal, number)
    number = minimum(maximum(number, 0), own.overflow_bits)

    sign = where(bits_of(x) < 0, number.like(own.sign_bit), 0)
    if not own.signed:
        number = where(x > 0, number, own.nan_bits)
    elif own.specials is Specials.NAN_IS_NEGATIVE_ZERO:
        number = where(is_nan(x), own.nan_bits, where(number.eq(0), 0, number | sign))
    elif own.specials is Specials.NONE:
        number = where(is_nan(x), own.nan_bits, number | sign)
    else:
        number = where(is_nan(x), own.nan_bits, number) | sign
    return number.to(IntegerType(own.width)).bitcast(type)
