"""The arithmetic of a Fourier transform, on complex numbers whose parts are vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

import attrs

from conversion.emit import Scalar
from conversion.transforms.approximations import multiply_add


@attrs.frozen
class Pair:
    real: Scalar
    imag: Scalar

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: Pair) -> Pair:
        return Pair(
            multiply_add(self.real, other.real, -(self.imag * other.imag)),
            multiply_add(self.real, other.imag, self.imag * other.real),
        )

    def scaled(self, factor: float) -> Pair:
        return Pair(self.real * factor, self.imag * factor)

    def plus_scaled(self, other: Pair, factor: float) -> Pair:
        real = multiply_add(other.real, factor, self.real)
        return Pair(real, multiply_add(other.imag, factor, self.imag))

    def conjugate(self) -> Pair:
        return Pair(self.real, -self.imag)

    def turned(self, sign: int) -> Pair:
        """This number times `sign * i`."""
        return Pair(-self.imag, self.real) if sign > 0 else Pair(self.imag, -self.real)


def butterfly(x: Sequence[Pair], sign: int) -> list[Pair]:
    """The transform of 2, 4 or an odd number of points."""
    count = len(x)
    if count == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if count == 4:
        (a, b), (c, d) = butterfly(x[::2], sign), butterfly(x[1::2], sign)
        return [a + c, b + d.turned(sign), a - c, b - d.turned(sign)]
    # Points j and -j meet the same cosines and opposite sines, and so do bins k and -k.
    half = range(1, count // 2 + 1)
    sums, differences = ({j: f(x[j], x[-j]) for j in half} for f in (Pair.__add__, Pair.__sub__))
    bins = [sum(sums.values(), x[0])] * count
    for k in half:
        even, odd = x[0], differences[1].scaled(math.sin(_angle(k, count)))
        for j in half:
            even = even.plus_scaled(sums[j], math.cos(_angle(j * k, count)))
        for j in half[1:]:
            odd = odd.plus_scaled(differences[j], math.sin(_angle(j * k, count)))
        bins[k], bins[-k] = even + odd.turned(sign), even - odd.turned(sign)
    return bins


def _angle(turns: int, parts: int) -> float:
    return 2 * math.pi * (turns % parts) / parts
