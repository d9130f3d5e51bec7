"""Decomposes the derived ops of `arith` and `math`, on scalars, into basic ones."""

from collections.abc import Callable, Sequence

from conversion.dialects import arith, math
from conversion.emit import Scalar, maximum, minimum, where
from conversion.emit import functions as f
from conversion.interfaces.traits import Derived
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.decompositions import decompositions
from conversion.rewrite.rules import require
from typeconv import F64, I64, INDEX, IntegerType, Signedness


def _unsigned(x: Scalar) -> Scalar:
    plain = x.to(I64) if x.type is INDEX else x
    return plain.viewed_as(IntegerType(plain.type.width, Signedness.UNSIGNED))


def _quotient_rounded_up(a: Scalar, b: Scalar) -> Scalar:
    return where(a.rem(b).ne(0) & ((a ^ b) >= 0), a / b + 1, a / b)


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    product, square, rest = base.like(1), base, _unsigned(exponent)
    for _ in range(exponent.type.width):
        product = where((rest & 1).ne(0), product * square, product)
        square, rest = square * square, rest // 2
    return where((exponent < 0) & base.ne(1) & base.ne(-1), 0, product)


def _float_power(base: Scalar, exponent: Scalar) -> Scalar:
    """A float to an integer power.

    The sign is computed separately, since a huge exponent loses its last bit as a float.
    """
    magnitude = f.power(abs(base.to(F64)), exponent.to(F64)).to(base.type)
    return where((exponent & 1).ne(0), f.copysign(magnitude, base), magnitude)


def _is_normal(x: Scalar) -> Scalar:
    return f.is_finite(x) & (abs(x) >= x.float_type.format.smallest_normal)


def _high_half(a: Scalar, b: Scalar) -> Scalar:
    """The high half of the unsigned product, computed with no type wider than 64 bits."""
    a, b, width = _unsigned(a), _unsigned(b), a.type.width
    if width <= 32:
        wide = IntegerType(64, Signedness.UNSIGNED)
        return (a.to(wide) * b.to(wide) >> width).to(a.type)
    require(width % 2 == 0, "its width is odd")
    half, mask = width // 2, (1 << width // 2) - 1
    middle = (a >> half) * (b & mask) + ((a & mask) * (b & mask) >> half)
    other = (a & mask) * (b >> half) + (middle & mask)
    return (a >> half) * (b >> half) + (middle >> half) + (other >> half)


def _signed_high_half(a: Scalar, b: Scalar) -> Scalar:
    correction = where(a < 0, b, 0) + where(b < 0, a, 0)
    return _high_half(a, b) - _unsigned(correction)


_MEANINGS: dict[type[Operation], Callable[..., Scalar | Sequence[Scalar]]] = {
    arith.CeilDivSI: _quotient_rounded_up,
    arith.CeilDivUI: lambda a, b: _quotient_rounded_up(_unsigned(a), _unsigned(b)),
    math.IPowI: _integer_power,
    math.FPowI: _float_power,
    math.ClampF: lambda x, low, high: maximum(minimum(x, high), low),
    math.IsNaN: f.is_nan,
    math.IsInf: f.is_inf,
    math.IsFinite: f.is_finite,
    math.IsNormal: _is_normal,
    math.SinCos: lambda x: (f.sin(x), f.cos(x)),
    arith.MulSIExtended: lambda a, b: (a * b, _signed_high_half(a, b)),
    arith.MulUIExtended: lambda a, b: (a * b, _high_half(a, b)),
    arith.AddUIExtended: lambda a, b: (a + b, _unsigned(a + b) < _unsigned(a)),
}


@decompositions.rule(*_MEANINGS)
def expand(op: Derived, new: Derived, b: Rewriter) -> list[Value]:
    require(not op.results[0].type.rank, "it must be on scalars")
    found = _MEANINGS[type(op)](*map(b.scalar, op.operands))
    scalars = [found] if isinstance(found, Scalar) else found
    return [
        (x.to(INDEX) if type is INDEX else x).value
        for x, type in zip(scalars, op.result_types, strict=True)
    ]
