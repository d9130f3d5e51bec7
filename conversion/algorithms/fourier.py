"""Fourier transforms of any length in n log n, on tensors.

A length with small factors takes one self-sorting stage for each. Any other becomes a convolution
whose length is a power of two, by Bluestein's method. A real signal of even length is transformed
as a complex one of half that.
"""

import math
from collections.abc import Callable, Sequence

from conversion.dialects.linalg_ext import Fft
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.emit.complex_numbers import conjugate, scaled_up
from conversion.emit.functions import cos, sin
from conversion.emit.scalar import make_complex
from conversion.ir import AffineMap, Value
from conversion.rewrite.rules import require
from typeconv import I64, ComplexType

FORWARD, INVERSE = -1, 1
"""The sign of the exponent. An inverse transform divides by its length."""


class Transforms:
    """Expands an FFT into generics.

    A code generator overrides the methods that it has kernels for.
    """

    radices: Sequence[int] = 4, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31

    def __init__(self, op: Fft, b: Builder) -> None:
        require(op.results, "it works on memrefs")
        self._op, self.b = op, b
        self.complex = next(x.element for x in op.operand_types if type(x.element) is ComplexType)

    def expand(self) -> Value:
        op, b = self._op, self.b
        [source], [output] = op.inputs, op.outputs
        if 0 in op.lengths or 0 in output.type.shape:
            return b.full(b.shape(output), 0, output.type.element)
        *outer, last = op.lengths
        batch = source.type.shape[: -len(op.lengths)]
        bins = last // 2 + 1 if op.kind == "IRFFT" else last
        x = b.cast(source, source.type.with_shape([*batch, *outer, bins]))
        if op.kind == "RFFT":
            x = self.of_real(x)
        for axis in range(len(batch), source.type.rank - ("R" in op.kind)):
            x = self.along(x, axis, INVERSE if op.kind.startswith("I") else FORWARD)
        if op.kind == "IRFFT":
            x = self.to_real(x, last)
        return b.cast(x, output.type)

    def factors(self, length: int) -> list[int] | None:
        """Factors a length into the radices, or gives None if it is not a product of them."""
        found = []
        for radix in self.radices:
            while length % radix == 0:
                found.append(radix)
                length //= radix
        return found if length == 1 else None

    def along(self, x: Value, axis: int, sign: int) -> Value:
        if (factors := self.factors(x.type.shape[axis])) is None:
            return self._by_convolution(x, axis, sign)
        return self.in_stages(x, axis, sign, factors) if factors else x

    def in_stages(self, x: Value, axis: int, sign: int, factors: Sequence[int]) -> Value:
        for position, radix in enumerate(factors):
            x = self._stage(x, axis, sign, math.prod(factors[:position]), radix)
        return x

    def of_real(self, x: Value) -> Value:
        """Transforms a real signal along its last axis. Gives the first half of the spectrum."""
        b, last, (half, is_odd) = self.b, x.type.rank - 1, divmod(x.type.shape[-1], 2)
        if is_odd:
            whole = self.along(
                b.map([x], self.complex, lambda x: x.to(self.complex)), last, FORWARD
            )
            return b.slice_along(whole, last, 0, half + 1)
        shape, steps = [*b.shape(x)[:-1], half], [*[1] * last, 2]
        parts = [b.slice(x, [*[0] * last, first], shape, steps) for first in (0, 1)]
        packed = self.along(b.map(parts, self.complex, make_complex), last, FORWARD)

        def bin(batch: Sequence[Scalar], k: Scalar) -> Scalar:
            return b.extract(packed, [*batch, where(k.eq(half), 0, k)])

        return self._mixed([*shape[:-1], half + 1], half, FORWARD, bin)

    def to_real(self, x: Value, length: int) -> Value:
        """Gives the real signal whose spectrum begins with `x`.

        The rest of that spectrum is the conjugate of `x`, mirrored.
        """
        b, last, (half, is_odd) = self.b, x.type.rank - 1, divmod(length, 2)
        outer, real = b.shape(x)[:-1], self._op.outputs[0].type.element

        def bin(batch: Sequence[Scalar], k: Scalar) -> Scalar:
            z = b.extract(x, [*batch, minimum(k, length - k)])
            is_real = k.eq(0) | (k * 2).eq(length)
            return make_complex(z.real, where(is_real, 0, where(k * 2 < length, z.imag, -z.imag)))

        if is_odd:
            whole = b.tabulate([*outer, length], self.complex, lambda *at: bin(at[:-1], at[-1]))
            return b.map([self.along(whole, last, INVERSE)], real, lambda z: z.real)
        pairs = b.map(
            [self.along(self._mixed([*outer, half], half, INVERSE, bin), last, INVERSE)],
            real,
            lambda z: where(b.loop_index(last + 1).eq(0), z.real, z.imag),
            shape=[*outer, half, 2],
            maps=[AffineMap.projection(last + 2, range(last + 1))],
        )
        return b.collapse(pairs, [*([i] for i in range(last)), [last, last + 1]])

    def _mixed(
        self, shape: Sequence[Dim], half: int, sign: int, bin: Callable[..., Scalar]
    ) -> Value:
        """Converts between a real signal's spectrum and that of its samples paired as complex."""
        b, rank = self.b, len(shape)

        def weight(k: Scalar) -> Scalar:
            w = self.root(k.to(I64), 2 * half, FORWARD)
            return make_complex((1 + w.imag) * 0.5, w.real * (0.5 * sign))

        def mix(weight: Scalar) -> Scalar:
            *batch, k = map(b.loop_index, range(rank))
            mirrored = conjugate(bin(batch, half - k))
            return mirrored + (bin(batch, k) - mirrored) * weight

        weights, line = b.tabulate(shape[-1:], self.complex, weight), [rank - 1]
        maps = [AffineMap.projection(rank, line)]
        return b.map([weights], self.complex, mix, shape=shape, maps=maps)

    def root(self, turns: Scalar, parts: int, sign: int) -> Scalar:
        """The root of unity exp(sign 2 pi i turns / parts).

        Whole quarter turns are taken off first, in integers.
        """
        assert isinstance(self.complex, ComplexType)
        quarters = turns.rem(parts) * 4
        quadrant = (quarters + parts // 2) / parts
        angle = (quarters - quadrant * parts).to(self.complex.part) * (math.pi / 2 / parts)
        c, s = self.cosine_and_sine(angle)
        is_odd, is_opposite = (quadrant & 1).ne(0), (quadrant & 2).ne(0)
        x, y = where(is_odd, -s, c), where(is_odd, c, s)
        return make_complex(where(is_opposite, -x, x), where(is_opposite, -y, y) * sign)

    def cosine_and_sine(self, angle: Scalar) -> tuple[Scalar, Scalar]:
        """The cosine and the sine of an angle of at most pi / 4."""
        return cos(angle), sin(angle)

    def _stage(self, x: Value, axis: int, sign: int, done: int, radix: int) -> Value:
        """Joins `radix` transforms of length `done`: y[p, k, s] = sum of w[p, k, q] x[k, q, s]."""
        b, shape = self.b, list(self.b.shape(x))
        rank, rest = len(shape), x.type.shape[axis] // (done * radix)

        def twiddle(p: Scalar, k: Scalar, q: Scalar) -> Scalar:
            w = self.root(((p * done + k) * q).to(I64), done * radix, sign)
            return scaled_up(w, 1 / x.type.shape[axis]) if sign == INVERSE and rest == 1 else w

        def split(sizes: Sequence[Dim]) -> list[Dim]:
            return [*shape[:axis], *sizes, *shape[axis + 1 :]]

        before, (p, k, s), after = range(axis), range(axis, axis + 3), range(axis + 3, rank + 2)
        q = rank + 2
        places = [p, k, q], [*before, k, q, s, *after], [*before, p, k, s, *after]
        groups = [*([i] for i in before), [p, k, s], *([i] for i in after)]
        [joined] = b.generic(
            [
                b.tabulate([radix, done, radix], self.complex, twiddle),
                b.expand(x, groups, split([done, radix, rest])),
            ],
            [b.full(split([radix, done, rest]), 0, self.complex)],
            [AffineMap.projection(q + 1, loops) for loops in places],
            lambda w, z, total: total + w * z,
            [q],
        )
        return b.collapse(joined, groups)

    def _by_convolution(self, x: Value, axis: int, sign: int) -> Value:
        """Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp."""
        b, length, rank = self.b, x.type.shape[axis], x.type.rank
        padded = 1 << (2 * length - 2).bit_length()

        def chirp(size: int, sign: int, distance: Callable[[Scalar], Scalar]) -> Value:
            def entry(j: Scalar) -> Scalar:
                steps = distance(j).to(I64)
                return self.root(steps * steps, 2 * length, sign)

            return b.tabulate([size], self.complex, entry)

        def times(x: Value, line: Value, factor: float = 1) -> Value:
            maps = [AffineMap.identity(rank), AffineMap.projection(rank, [axis])]
            return b.map([x, line], self.complex, lambda z, w: scaled_up(z * w, factor), maps=maps)

        weights = chirp(length, sign, lambda j: j)
        response = self.along(chirp(padded, -sign, lambda j: minimum(j, padded - j)), 0, FORWARD)
        high = [padded - length if i == axis else 0 for i in range(rank)]
        signal = b.pad(times(x, weights), b.constant(0, self.complex), [0] * rank, high)
        convolved = self.along(times(self.along(signal, axis, FORWARD), response), axis, INVERSE)
        factor = 1 / length if sign == INVERSE else 1
        return times(b.slice_along(convolved, axis, 0, length), weights, factor)
