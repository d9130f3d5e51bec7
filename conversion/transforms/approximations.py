"""f32 functions as arithmetic without branches, which vectorises where a call to libm cannot.

The coefficients are minimax fits of the relative error. Each function is within a few units in
the last place, and keeps infinities, NaN, signed zeros and subnormals.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import e, inf, log2, nan, tau

from conversion.dialects import math
from conversion.emit import Scalar, where
from conversion.emit.functions import bits_of, copysign
from conversion.emit.scalar import Operand
from conversion.ir import Operation
from typeconv import F32, I32, I64, unsigned

_LN2_HIGH, _LN2_LOW = 0.693359375, -2.12194440e-4  # the first has few bits, so multiples are exact
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_ONE_BITS, _ROOT_HALF_BITS = 0x3F800000, 0x3F3504F3

# (exp(r) - 1 - r) / r^2, for |r| <= 0.35
_EXP = 0.5, 0.166665405, 0.0416662768, 0.00836700015, 0.00139471341
# (log(1 + f) - f + f^2 / 2) / f^3, for 1 + f between the roots of 1/2 and of 2
_LOG = (
    0.333333164, -0.250007987, 0.200022772, -0.16624938,
    0.141815305, -0.131257623, 0.128785491, -0.0786322355,
)  # fmt: skip
# f(x) / x as a ratio of polynomials in x^2, and the x from which f(x) rounds to 1
_TANH = (
    (1.0, 0.133810252, 0.0034955875, 2.06090754e-05, 1.33546534e-08),
    (1.0, 0.467143416, 0.0258769803, 0.000328563416, 7.7765543e-07),
    9.0,
)
_ERF = (
    (1.12837911, 0.187560618, 0.0524446592, 0.00366181112, 0.000285826274, 2.11674092e-06),
    (1.0, 0.499554157, 0.112998247, 0.0147606209, 0.00114332652, 3.8826638e-05),
    3.84,
)
# erfc(x) exp(x^2) / t, where t = 2 / (2 + x), for x from 0 to 10.1
_ERFC = (
    0.282065213, 0.282842219, 0.238776237, 0.224892884, -0.0963472873,
    0.417449087, -0.665259063, 0.425248057, -0.121649042, 0.0119816698,
)  # fmt: skip
# (sin(r) / r - 1) / r^2 and (cos(r) - 1 + r^2 / 2) / r^4, in r^2, for |r| <= pi / 4
_SINE = -0.166666552, 0.00833219383, -0.000195185959
_COSINE = 0.041666653, -0.00138875749, 2.44587645e-05
# The binary fraction 2^-24 / (2 pi), in words of 32 bits
_TURNS = 0x28, 0xBE60DB93, 0x91054A7F, 0x09D5F47D, 0x4D377036, 0xD8A5664F, 0x10E4107F, 0x9458EAF7


def multiply_add(a: Scalar, b: Operand, addend: Operand) -> Scalar:
    """`a * b + addend`: one instruction where the machine has it, and two elsewhere."""
    return a.apply(math.Fma, b, addend, attributes={"fastmath": "contract"})


def _horner(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, x, coefficient)
    return total


def _at_most(x: Scalar, limit: float) -> Scalar:
    """`min(x, limit)` in one instruction, unlike `minimum`. NaN still passes through."""
    return where(x > limit, limit, x)


def _expm1_near_zero(r: Scalar) -> Scalar:
    return multiply_add(r * r, _horner(r, _EXP), r)


def exp(x: Scalar) -> Scalar:
    """2^n exp(r). The power is applied in two halves, so that the result may be subnormal."""
    vanishes = x < -104
    x = _at_most(where(vanishes, 0, x), 89)
    rounded = multiply_add(x, log2(e), _ROUNDER)
    n, exponent = rounded - _ROUNDER, bits_of(rounded) - bits_of(x.like(_ROUNDER))
    result = _expm1_near_zero(multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))) + 1
    for half in (exponent >> 1, exponent - (exponent >> 1)):
        result *= ((half << 23) + _ONE_BITS).bitcast(F32)
    return where(vanishes, 0, result)


def expm1(x: Scalar) -> Scalar:
    return where(abs(x) < 0.35, copysign(_expm1_near_zero(x), x), exp(x) - 1)


def log(x: Scalar) -> Scalar:
    """n log 2 + log(1 + f), where x = 2^n (1 + f)."""
    is_subnormal = x < F32.format.smallest_normal
    offset = bits_of(where(is_subnormal, x * 2**23, x)) - _ROOT_HALF_BITS
    n = (offset >> 23).to(F32) - where(is_subnormal, x.like(23), 0)
    f = ((offset & 0x7FFFFF) + _ROOT_HALF_BITS).bitcast(F32) - 1
    small_terms = multiply_add(f * f, multiply_add(f, _horner(f, _LOG), -0.5), n * _LN2_LOW)
    result = multiply_add(n, _LN2_HIGH, small_terms + f)
    return where(x > 0, where(x < inf, result, x), where(x.eq(0), x.like(-inf), nan))


def log1p(x: Scalar, log: Callable[[Scalar], Scalar] = log) -> Scalar:
    """log(1 + x), corrected for the rounding error of the sum."""
    total = x + 1
    lost = where((total > 0) & (total < inf), (x - (total - 1)) / total, 0)
    return where(total.eq(1), x, log(total) + lost)


def _sigmoid(x: Scalar, above: Sequence[float], below: Sequence[float], limit: float) -> Scalar:
    """An odd function that rises to 1, as a ratio of polynomials: tanh or erf."""
    size = abs(x)
    square = size * size
    ratio = _at_most(size * _horner(square, above) / _horner(square, below), 1)
    return copysign(where(size >= limit, 1, ratio), x)


def erfc(x: Scalar) -> Scalar:
    size = _at_most(abs(x), 10.1)
    t = 2 / (size + 2)
    # The exponential would magnify the rounding of x^2, so that is squared in two parts.
    high = (bits_of(size) & -4096).bitcast(F32)
    rest = _expm1_near_zero((high - size) * (high + size)) + 1
    tail = t * _horner(t, _ERFC) * rest * exp(-high * high)
    return where(x < 0, 2 - tail, where(x.eq(0), 1, tail))


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """Reduces |x| to whole quarter turns and a remaining angle, accurately at any size.

    With |x| = m 2^e, the bits of 1 / (2 pi) before the e-th only add whole turns.
    """
    bits = abs(x).bitcast(unsigned(32))
    skipped = (bits >> 23) - 126
    words = []
    for position in range(4):
        word = bits.like(_TURNS[position])
        for step in range(1, 5):
            word = where((skipped >> 5).eq(step), _TURNS[position + step], word)
        words.append(word)
    shift, mantissa = skipped & 31, (bits & 0x7FFFFF | 0x800000).to(unsigned(64))
    high, middle, low = (
        (word << shift | following >> 1 >> 31 - shift).to(mantissa.type) * mantissa
        for word, following in pairwise(words)
    )
    turns = (high << 32) + middle + (low >> 32)
    quarters = turns + (1 << 61) >> 62
    rest = (turns - (quarters << 62)).viewed_as(I64)
    coarse, fine = (rest >> 38).to(I32).to(F32), (rest >> 8 & (1 << 30) - 1).to(I32)
    fine -= (fine >> 29) << 30  # signed, so that a small angle is not the difference of large ones
    coarse += (rest >> 37 & 1).to(I32).to(F32)
    angle = multiply_add(coarse, tau * 2**-26, fine.to(F32) * (tau * 2**-56))
    is_small = abs(x) < 0.75
    angle = where(is_small, abs(x), where(abs(x) < inf, angle, nan))
    return where(is_small, 0, quarters.to(I32)), angle


def _sine(quarters: Scalar, r: Scalar) -> Scalar:
    """The sine of `quarters` quarter turns plus the small angle `r`."""
    square = r * r
    sine = multiply_add(r * square, _horner(square, _SINE), r)
    cosine = multiply_add(square, multiply_add(square, _horner(square, _COSINE), -0.5), 1)
    size = where((quarters & 1).eq(0), sine, cosine)
    return where((quarters & 2).eq(0), size, -size)


def sin(x: Scalar) -> Scalar:
    return _sine(*_reduced(x)) * copysign(1, x)


def cos(x: Scalar) -> Scalar:
    quarters, angle = _reduced(x)
    return _sine(quarters + 1, angle)


def tan(x: Scalar) -> Scalar:
    quarters, angle = _reduced(x)
    return _sine(quarters, angle) / _sine(quarters + 1, angle) * copysign(1, x)


APPROXIMATIONS: dict[type[Operation], Callable[[Scalar], Scalar]] = {
    math.Exp: exp,
    math.ExpM1: expm1,
    math.Log: log,
    math.Log1p: log1p,
    math.Tanh: lambda x: _sigmoid(x, *_TANH),
    math.Erf: lambda x: _sigmoid(x, *_ERF),
    math.Erfc: erfc,
    math.Sin: sin,
    math.Cos: cos,
    math.Tan: tan,
}
