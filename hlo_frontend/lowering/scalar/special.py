"""The gamma family, the inverse error function and a Bessel function."""

import math
from functools import reduce
from math import factorial, inf, nan, pi
from operator import mul

from conversion.emit import Scalar, where
from conversion.emit import functions as f
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect.base import FLOAT
from hlo_frontend.lowering.scalar.table import scalar_rule
from typeconv import F64

_BERNOULLI = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330, 854513 / 138, -236364091 / 2730,
)  # fmt: skip
"""B2, B4 and so on."""


def _series_plan(x: Scalar) -> tuple[int, list[tuple[int, float]]]:
    """How far to shift an argument up, and the Bernoulli numbers (n, Bn) that then suffice."""
    shift, terms = (9, 9) if x.type is F64 else (4, 5)
    return shift, [(2 * k + 2, number) for k, number in enumerate(_BERNOULLI[:terms])]


def _off_whole(x: Scalar) -> Scalar:
    """The exact distance to the nearest integer, so that a product with pi loses nothing."""
    return x - f.round_even(x)


@scalar_rule(chlo.Lgamma, FLOAT, widen=True)
def lgamma(x: Scalar) -> Scalar:
    """Stirling's series, after the recurrence has moved a small argument up; reflected below 0."""
    shift, bernoulli = _series_plan(x)
    a = abs(x)
    is_small = a < shift
    y = where(is_small, a + shift, a)
    series = f.polynomial(1 / (y * y), [number / (n * (n - 1)) for n, number in bernoulli]) / y
    stirling = (y - 0.5) * (f.log(y) - 1) + (0.5 * math.log(2 * pi) - 0.5 + series)
    steps = where(is_small, reduce(mul, (a + k for k in range(1, shift))), 1)
    log_a = f.log(a)
    positive = stirling - f.log(steps) - where(is_small, log_a, 0)
    reflected = math.log(pi) - f.log(f.sin(abs(_off_whole(x)) * pi)) - positive - log_a
    result = where(x.eq(1) | x.eq(2), 0, where(x < 0, reflected, positive))
    return where(f.is_inf(x), inf, result)


@scalar_rule(chlo.Digamma, FLOAT, widen=True, with_op=True)
def digamma(op: chlo.Digamma | chlo.Polygamma | None, x: Scalar) -> Scalar:
    """The derivative of the series of `lgamma`. The poles below 0 give NaN."""
    shift, bernoulli = _series_plan(x)
    a = where(x < 0, 1 - x, x)
    y = a + shift
    inverse_square = 1 / (y * y)
    series = f.polynomial(inverse_square, [number / n for n, number in bernoulli]) * inverse_square
    steps = sum((1 / (a + k) for k in reversed(range(shift))), series + 0.5 / y)
    off = _off_whole(x)
    result = f.log(y) - steps - where(x < 0, pi / f.tan(off * pi), 0)
    at_zero = nan if op and op.nan_at_zero else -inf
    return where(x.eq(0), at_zero, where((x < 0) & off.eq(0), nan, result))


@scalar_rule(chlo.Zeta, FLOAT, widen=True, with_op=True)
def zeta(op: chlo.Zeta | chlo.Polygamma | None, s: Scalar, q: Scalar) -> Scalar:
    """Hurwitz's zeta function: ten terms of the sum, and the rest by Euler-Maclaurin."""
    a = q + 10
    tail = s.like(0)
    for k, number in reversed(list(enumerate(_BERNOULLI))):
        rise = (s + (2 * k + 1)) / a * ((s + (2 * k + 2)) / a)
        tail = tail * rise + number / factorial(2 * k + 2)
    last = f.power(a, -s)
    rest = where(last.eq(0), 0, last * (a / (s - 1) + 0.5 + s / a * tail))
    total = sum((f.power(q + k, -s) for k in reversed(range(10))), rest)
    is_undefined = (s < 1) | s.eq(inf) | ((q <= 0) & s.ne(f.floor(s)))
    if op and op.nan_at_infinity:  # older XLA gives NaN here, not the limit 0
        is_undefined |= q.eq(inf)
    is_pole = (q <= 0) & q.eq(f.floor(q))
    at_pole = where(s.rem(2).eq(0), s.like(inf), nan)
    return where(s.eq(1), inf, where(is_pole, at_pole, where(is_undefined, nan, total)))


@scalar_rule(chlo.Polygamma, FLOAT, widen=True, with_op=True)
def polygamma(op: chlo.Polygamma | None, n: Scalar, x: Scalar) -> Scalar:
    sign = n.rem(2) * 2 - 1
    higher = sign * f.round_even(f.exp(lgamma(n + 1))) * zeta(op, n + 1, x)
    return where((n < 0) | n.ne(f.floor(n)), nan, where(n.eq(0), digamma(op, x), higher))


# From M. Giles, "Approximating the erfinv function" (2010): in w - 2.5, and in sqrt(w) - 3.
_CENTRE = (
    1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087, -4.39150654e-06,
    -3.5233877e-06, 3.43273939e-07, 2.81022636e-08,
)  # fmt: skip
_TAILS = (
    2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773, -0.00367342844,
    0.00134934322, 0.000100950558, -0.000200214257,
)  # fmt: skip


@scalar_rule(chlo.ErfInv, FLOAT, widen=True)
def erf_inv(x: Scalar) -> Scalar:
    """Polynomials that are accurate to f32, refined by Halley's method for f64."""
    a = abs(x)
    w = -f.log1p(-(a * a))
    y = a * where(w < 5, f.polynomial(w - 2.5, _CENTRE), f.polynomial(f.sqrt(w) - 3, _TAILS))
    if x.type is F64:
        depth = -f.log1p(-a)
        y = where(w < 16, y, f.sqrt(depth - 0.5 * f.log(pi * depth)))
        for _ in range(3):
            miss = where(a < 0.5, f.erf(y) - a, (1 - a) - f.erfc(y))
            step = miss * f.exp(y * y) * (math.sqrt(pi) / 2)
            y -= step / (1 + y * step)
    return f.copysign(where(a.eq(1), inf, y), x)


@scalar_rule(chlo.BesselI1e, FLOAT, widen=True)
def bessel_i1e(x: Scalar) -> Scalar:
    """The power series, whose terms are all positive, and beyond it the asymptotic one."""
    limit, near_terms, far_terms = (20, 38, 26) if x.type is F64 else (10, 19, 10)
    a = abs(x)
    near = [(limit / 2) ** (2 * k) / (factorial(k) * factorial(k + 1)) for k in range(near_terms)]
    far = [1 / math.sqrt(2 * pi)]
    for k in range(1, far_terms):
        far.append(far[-1] * ((2 * k - 1) ** 2 - 4) / (8 * k))
    power_series = f.polynomial(a * a / limit**2, near) * (a * 0.5) * f.exp(-a)
    return f.copysign(where(a < limit, power_series, f.polynomial(1 / a, far) / f.sqrt(a)), x)
