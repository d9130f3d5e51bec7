"""Booleans and integers. Where `arith` is undefined, guards give XLA's value."""

import operator

from conversion.dialects import math
from conversion.emit import Scalar, builder_of, clamp, minimum, where
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import (
    BITS,
    BOOLEAN,
    COMPLEX,
    FLOAT,
    INTEGER,
    NUMBER,
    SIGNED,
    UNSIGNED,
)
from hlo_frontend.lowering.scalar.table import scalar_rule
from typeconv import IntegerType, unsigned

scalar_rule(hlo.Add, NUMBER)(operator.add)
scalar_rule(hlo.Subtract, NUMBER)(operator.sub)
scalar_rule(hlo.Multiply, NUMBER)(operator.mul)
scalar_rule(hlo.Negate, NUMBER)(operator.neg)
scalar_rule(chlo.Square, INTEGER | FLOAT)(lambda x: x * x)
scalar_rule(hlo.Fma, INTEGER | COMPLEX)(lambda a, b, c: a * b + c)
scalar_rule(hlo.Add, BOOLEAN)(operator.or_)
scalar_rule(hlo.Multiply, BOOLEAN)(operator.and_)
scalar_rule(hlo.And, BITS)(operator.and_)
scalar_rule(hlo.Or, BITS)(operator.or_)
scalar_rule(hlo.Xor, BITS)(operator.xor)
scalar_rule(hlo.Not, BITS)(operator.invert)
scalar_rule(hlo.Abs, SIGNED)(abs)
scalar_rule(hlo.Sign, SIGNED)(lambda x: clamp(-1, x, 1))
scalar_rule(hlo.Popcnt, INTEGER)(lambda x: x.apply(math.CountOnes))
scalar_rule(hlo.CountLeadingZeros, INTEGER)(lambda x: x.apply(math.CountLeadingZeros))


def _safe_divisor(a: Scalar, b: Scalar) -> Scalar:
    """1 in place of a divisor for which the division is undefined."""
    undefined = b.eq(0)
    if not a.integer_type.is_unsigned:
        undefined |= a.eq(a.integer_type.min) & b.eq(-1)
    return where(undefined, 1, b)


@scalar_rule(hlo.Divide, INTEGER)
def divide(a: Scalar, b: Scalar) -> Scalar:
    """x / 0 has all bits set, and MIN / -1 is MIN."""
    return where(b.eq(0), -1, a / _safe_divisor(a, b))


@scalar_rule(hlo.Remainder, INTEGER)
def remainder(a: Scalar, b: Scalar) -> Scalar:
    """x % 0 is x, and MIN % -1 is 0."""
    return where(b.eq(0), a, a.rem(_safe_divisor(a, b)))


@scalar_rule(hlo.Power, UNSIGNED)
def unsigned_power(base: Scalar, exponent: Scalar) -> Scalar:
    """By squaring, once for each bit of the exponent."""

    def step(_: Scalar, result: Scalar, square: Scalar, bits: Scalar) -> list[Scalar]:
        return [where((bits & 1).ne(0), result * square, result), square * square, bits >> 1]

    carried = [base.like(1), base, exponent]
    result: Scalar = builder_of(base).for_range(0, base.type.width, step, carried)[0]
    return result


@scalar_rule(hlo.Power, SIGNED)
def signed_power(base: Scalar, exponent: Scalar) -> Scalar:
    """Under a negative exponent, any base but 1 and -1 gives 0."""
    vanishes = (exponent < 0) & base.ne(1) & base.ne(-1)
    return where(vanishes, 0, unsigned_power(base, _as_unsigned(exponent)))


@scalar_rule(chlo.MultiplyHigh, INTEGER)
def multiply_high(a: Scalar, b: Scalar) -> Scalar:
    """The upper half of the product.

    At 64 bits it multiplies 32-bit halves as unsigned, then corrects for each negative factor,
    which was read as 2**64 too large.
    """
    type = a.integer_type
    if type.width < 64:
        wide = IntegerType(max(8, 2 * type.width), type.signedness)
        return (a.to(wide) * b.to(wide) >> type.width).to(type)
    mask = 2**32 - 1
    (a_low, a_high), (b_low, b_high) = ((x & mask, x >> 32) for x in map(_as_unsigned, (a, b)))
    first = a_high * b_low + (a_low * b_low >> 32)
    second = a_low * b_high + (first & mask)
    high = (a_high * b_high + (first >> 32) + (second >> 32)).viewed_as(type)
    return high if type.is_unsigned else high - where(a < 0, b, 0) - where(b < 0, a, 0)


def _as_unsigned(x: Scalar) -> Scalar:
    return x.viewed_as(unsigned(x.type.width))


def _clamped_count(count: Scalar) -> Scalar:
    return minimum(_as_unsigned(count), count.type.width - 1)


@scalar_rule(hlo.ShiftLeft, INTEGER)
def shift_left(x: Scalar, count: Scalar) -> Scalar:
    return where(_as_unsigned(count) < x.type.width, x << _clamped_count(count), 0)


@scalar_rule(hlo.ShiftRightLogical, INTEGER)
def shift_right_logical(x: Scalar, count: Scalar) -> Scalar:
    shifted = (_as_unsigned(x) >> _clamped_count(count)).viewed_as(x.type)
    return where(_as_unsigned(count) < x.type.width, shifted, 0)


@scalar_rule(hlo.ShiftRightArithmetic, INTEGER)
def shift_right_arithmetic(x: Scalar, count: Scalar) -> Scalar:
    """Copies the top bit, of an unsigned number too."""
    return (x.viewed_as(IntegerType(x.type.width)) >> _clamped_count(count)).viewed_as(x.type)
