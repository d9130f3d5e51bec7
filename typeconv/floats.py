"""The bit layouts of the floating-point types, and conversion to and from Python floats."""

from __future__ import annotations

import math
import struct
from enum import Enum, auto

from attrs import frozen


class Specials(Enum):
    """Which bit patterns a format spends on NaN and infinity."""

    IEEE = auto()
    NAN_IS_ALL_ONES = auto()
    NAN_IS_NEGATIVE_ZERO = auto()
    NONE = auto()


@frozen
class FloatFormat:
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Specials = Specials.IEEE
    signed: bool = True  # the one unsigned format, f8E8M0FNU, also has no zero

    @property
    def width(self) -> int:
        return self.signed + self.exponent_bits + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def largest_bits(self) -> int:
        spent = {Specials.IEEE: 1 << self.mantissa_bits, Specials.NAN_IS_ALL_ONES: 1}
        return self.sign_bit - 1 - spent.get(self.specials, 0)

    @property
    def nan_bits(self) -> int:
        """The bits of a quiet NaN. A format without NaN gives negative zero, as ml_dtypes does."""
        if self.specials is Specials.IEEE:
            return self.largest_bits + 1 | 1 << self.mantissa_bits - 1
        return self.largest_bits + 1

    @property
    def overflow_bits(self) -> int:
        """What too large a magnitude becomes: infinity, else NaN, else the largest number."""
        return self.largest_bits + (self.specials is not Specials.NONE)

    @property
    def largest(self) -> float:
        return self.decode(self.largest_bits)

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1.0, self.signed - self.bias)

    @property
    def epsilon(self) -> float:
        return math.ldexp(1.0, -self.mantissa_bits)

    def decode(self, bits: int) -> float:
        magnitude = bits & self.sign_bit - 1
        sign = -1.0 if bits & self.sign_bit else 1.0
        if self.specials is Specials.NAN_IS_NEGATIVE_ZERO and bits == self.sign_bit:
            return math.nan
        if magnitude > self.largest_bits:
            if self.specials is not Specials.IEEE:
                return math.copysign(math.nan, sign)
            payload = magnitude - self.overflow_bits << 52 - self.mantissa_bits  # 0 for infinity
            return math.copysign(
                struct.unpack("d", struct.pack("Q", 0x7FF << 52 | payload))[0], sign
            )
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        if exponent or not self.signed:
            mantissa += 1 << self.mantissa_bits
        else:
            exponent = 1
        return sign * math.ldexp(mantissa, exponent - self.bias - self.mantissa_bits)

    def encode(self, number: float) -> int:
        """The bits of the nearest value, ties to even. A NaN keeps its sign and its payload."""
        if math.isnan(number) and self.specials is Specials.IEEE:
            negative, rest = divmod(struct.unpack("Q", struct.pack("d", number))[0], 1 << 63)
            payload = rest % (1 << 52) >> 52 - self.mantissa_bits
            bits: int = self.overflow_bits | payload if payload else self.nan_bits
            return bits | self.sign_bit if negative else bits
        if math.isnan(number) or (number <= 0 and not self.signed):
            return self.nan_bits
        if math.isinf(number):
            magnitude = self.overflow_bits
        else:
            exponent = math.frexp(max(abs(number), self.smallest_normal))[1] - 1
            steps = round(math.ldexp(abs(number), self.mantissa_bits - exponent))
            magnitude = (exponent + self.bias - 1 << self.mantissa_bits) + steps
            magnitude = max(0, min(magnitude, self.overflow_bits))
        if magnitude == 0 and self.specials is Specials.NAN_IS_NEGATIVE_ZERO:
            return 0
        return magnitude | (self.sign_bit if math.copysign(1.0, number) < 0 else 0)

    def spell(self, number: float) -> str:
        """A finite number as an MLIR literal that reads back to the same bits."""
        bits = self.encode(number)
        spellings = (f"{number:.{digits}e}" for digits in (6, 8, 16))
        return next(text for text in spellings if self.encode(float(text)) == bits)


FORMATS = {
    "f4E2M1FN": FloatFormat(2, 1, 1, Specials.NONE),
    "f6E2M3FN": FloatFormat(2, 3, 1, Specials.NONE),
    "f6E3M2FN": FloatFormat(3, 2, 3, Specials.NONE),
    "f8E3M4": FloatFormat(3, 4, 3),
    "f8E4M3": FloatFormat(4, 3, 7),
    "f8E4M3FN": FloatFormat(4, 3, 7, Specials.NAN_IS_ALL_ONES),
    "f8E4M3FNUZ": FloatFormat(4, 3, 8, Specials.NAN_IS_NEGATIVE_ZERO),
    "f8E4M3B11FNUZ": FloatFormat(4, 3, 11, Specials.NAN_IS_NEGATIVE_ZERO),
    "f8E5M2": FloatFormat(5, 2, 15),
    "f8E5M2FNUZ": FloatFormat(5, 2, 16, Specials.NAN_IS_NEGATIVE_ZERO),
    "f8E8M0FNU": FloatFormat(8, 0, 127, Specials.NAN_IS_ALL_ONES, signed=False),
    "bf16": FloatFormat(8, 7, 127),
    "f16": FloatFormat(5, 10, 15),
    "f32": FloatFormat(8, 23, 127),
    "f64": FloatFormat(11, 52, 1023),
}
