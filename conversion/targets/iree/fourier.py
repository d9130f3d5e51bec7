"""Fourier transforms as real matrix products, since IREE does not vectorise complex arithmetic.

The lines lie along the last axis while they are transformed. Each stage appends a digit to the
index of the finished transforms, and a transposition at the end reverses those digits.
"""

import math
from collections.abc import Sequence

from conversion.algorithms.fourier import FORWARD, INVERSE, Transforms
from conversion.dialects.linalg import Structured
from conversion.dialects.linalg_ext import Fft
from conversion.emit import Scalar, where
from conversion.emit.functions import polynomial
from conversion.emit.scalar import make_complex
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from conversion.targets.iree.complex_products import real_parts
from conversion.targets.iree.dispatch import unfused
from typeconv import F32, I32, I64, ComplexType, Type

fourier_rules = RuleSet()

_WIDEST_JOINED_RADIX = 16
_FEWEST_COLUMNS = 64
"""With fewer, it does not pay to fold the twiddle factors into a matrix for each frequency."""


@fourier_rules.rule(Fft, benefit=2)
def to_products(op: Fft, new: Fft, b: Rewriter) -> Value:
    result, users = _Products(op, b).expand(), op.result.users
    is_consumed_once = len(users) == 1 and isinstance(users[0], Structured)
    return result if is_consumed_once else unfused(b, result)  # see `real_parts`


class _Products(Transforms):
    radices = 8, *Transforms.radices

    @property
    def real(self) -> Type:
        assert isinstance(self.complex, ComplexType)
        return self.complex.part

    def factors(self, length: int) -> list[int] | None:
        """Factors a length, and joins small radices, since each stage costs a pass over memory."""
        if (found := super().factors(length)) is None:
            return None
        while len(found := sorted(found)) > 1 and found[0] * found[1] <= _WIDEST_JOINED_RADIX:
            found[:2] = [found[0] * found[1]]
        return found

    def in_stages(self, x: Value, axis: int, sign: int, factors: Sequence[int]) -> Value:
        return self._transformed(x, axis, sign, factors, x.type.shape[axis], self.complex)

    def of_real(self, x: Value) -> Value:
        length = x.type.shape[-1]
        if not (factors := self.factors(length)):
            return super().of_real(x)
        return self._transformed(
            x, x.type.rank - 1, FORWARD, factors, length // 2 + 1, self.complex
        )

    def to_real(self, x: Value, length: int) -> Value:
        """Inverts the given half of the spectrum, doubled, and keeps the real part.

        The mirrored half would add as much to the real part as the given one.
        """
        b, last = self.b, x.type.rank - 1
        if not (factors := self.factors(length)):
            return super().to_real(x, length)

        def weighted(z: Scalar) -> Scalar:
            k = b.loop_index(last)
            is_real = k.eq(0) | (k * 2).eq(length)
            return make_complex(where(is_real, z.real, z.real * 2), where(is_real, 0, z.imag * 2))

        high = [*[0] * last, length - x.type.shape[-1]]
        parts = [
            b.pad(b.map([x], self.real, part), b.constant(0, self.real), [0] * len(high), high)
            for part in (lambda z: weighted(z).real, lambda z: weighted(z).imag)
        ]
        whole = b.map(parts, self.complex, make_complex)
        return self._transformed(whole, last, INVERSE, factors, length, self.real)

    def cosine_and_sine(self, angle: Scalar) -> tuple[Scalar, Scalar]:
        """Uses Taylor series: IREE computes the tables at compile time, with no libm for f64."""
        terms = range(6 if self.real is F32 else 10)
        even, odd = ([(-1) ** n / math.factorial(2 * n + i) for n in terms] for i in (0, 1))
        return polynomial(angle * angle, even), angle * polynomial(angle * angle, odd)

    def _transformed(
        self, x: Value, axis: int, sign: int, factors: Sequence[int], kept: int, element: Type
    ) -> Value:
        """The first `kept` bins of the transform. If `element` is real, just their real parts."""
        b, shape, length = self.b, self.b.shape(x), x.type.shape[axis]
        others = [size for i, size in enumerate(shape) if i != axis]
        order = [axis, *(i for i in range(len(shape)) if i != axis)]
        x, parts = self._stacked(x, order), 1 if x.type.element is self.real else 2
        for position, radix in enumerate(factors):
            done, is_last = math.prod(factors[:position]), position == len(factors) - 1
            x = b.reshape(x, [done, parts, radix, length // (done * radix) * product(others)])
            parts = 1 if is_last and element is self.real else 2
            height = -(-kept // done) if is_last else radix
            scale = 1 / length if is_last and sign == INVERSE else 1
            x = unfused(b, self._stage_product(x, factors[:position], (height, parts), sign, scale))

        count, x = len(factors), b.reshape(x, [*factors[:-1], height, parts, *others])
        part, *rest = range(count, x.type.rank)
        x = b.transpose(x, [part, *rest[:axis], *reversed(range(count)), *rest[axis:]])
        x = b.reshape(unfused(b, x), [parts, *others[:axis], height * done, *others[axis:]])
        sizes = [1, *others[:axis], kept, *others[axis:]]
        halves = [b.slice(x, [i, *[0] * len(shape)], sizes, drop=[0]) for i in range(parts)]
        return b.map(halves, element, make_complex) if parts == 2 else halves[0]

    def _stacked(self, x: Value, order: Sequence[int]) -> Value:
        """The real part, then any imaginary one, each with its axes in the given order."""
        b = self.b
        if x.type.element is self.complex:  # the CUDA backend crashes if it transposes these
            return b.concatenate([b.transpose(part, order) for part in real_parts(b, x)], 0)
        x = unfused(b, x) if x.producer else x  # its producer is slow in transposed order
        return unfused(b, b.transpose(x, order))

    def _stage_product(
        self, x: Value, digits: Sequence[int], rows: tuple[int, int], sign: int, scale: float
    ) -> Value:
        """y[k, p, part, s] = the sum of w^((p done + frequency of k) q) x[k, source, q, s]."""
        b, (done, sources, radix, _) = self.b, x.type.shape
        columns = b.dim(x, 3)
        is_shared = done == 1 or (isinstance(columns, int) and columns < _FEWEST_COLUMNS)
        if is_shared and done > 1:
            x = self._with_twiddles(x, digits, sign)

        def entry(k: Scalar, p: Scalar, part: Scalar, source: Scalar, q: Scalar) -> Scalar:
            frequency = p * done + (0 if is_shared else _reversed(k, digits))
            return self._entry(frequency * q, done * radix, sign, part, source) * scale

        table = b.tabulate([1 if is_shared else done, *rows, sources, radix], self.real, entry)
        table = b.collapse(table, [[0, 1, 2], [3, 4]] if is_shared else [[0], [1, 2], [3, 4]])
        k, row, s, term = range(4)
        places = (k, row, term)[is_shared:], (k, term, s), (k, row, s)
        return b.generic(
            [unfused(b, table), b.collapse(x, [[0], [1, 2], [3]])],
            [b.full([done, math.prod(rows), columns], 0, self.real)],
            [AffineMap.projection(4, loops) for loops in places],
            lambda w, x, total: total + w * x,
            [term],
        )[0]

    def _with_twiddles(self, x: Value, digits: Sequence[int], sign: int) -> Value:
        """Applies the twiddle factors, so that one small matrix serves every k."""
        b, (done, _, radix, columns) = self.b, x.type.shape

        def twiddles(source: int) -> Value:
            def entry(k: Scalar, part: Scalar, q: Scalar) -> Scalar:
                turns = _reversed(k, digits) * q
                return self._entry(turns, done * radix, sign, part, part.like(source))

            return unfused(b, b.tabulate([done, 2, radix], self.real, entry))

        halves = [b.slice(x, [0, i, 0, 0], [done, 1, radix, columns], drop=[1]) for i in (0, 1)]
        turned = b.map(
            [*halves, twiddles(0), twiddles(1)],
            self.real,
            lambda x, y, u, v: x * u + y * v,
            shape=x.type.shape,
            maps=[AffineMap.projection(4, loops) for loops in [(0, 2, 3)] * 2 + [(0, 1, 2)] * 2],
        )
        return unfused(b, turned)

    def _entry(self, turns: Scalar, period: int, sign: int, part: Scalar, source: Scalar) -> Scalar:
        """One entry of the real 2x2 matrix of a root of unity: row `part`, column `source`."""
        w = self.root(turns.to(I32 if period < I32.max // 8 else I64), period, sign)
        return where(part.eq(source), w.real, where(part.eq(0), -w.imag, w.imag))


def _reversed(k: Scalar, digits: Sequence[int]) -> Scalar:
    """The number with the same digits, read from the other end."""
    result = k.like(0)
    for radix in reversed(digits):
        k, result = k / radix, result * radix + k.rem(radix)
    return result
