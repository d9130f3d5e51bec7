"""Fourier transforms of any length in n log n, as generics on tensors.

A length with small factors takes one self-sorting stage for each. Any other becomes a convolution
whose length is a power of two, by Bluestein's method.
"""

import math
from collections.abc import Callable, Sequence

from conversion.dialects.linalg_ext import Fft
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.emit.functions import cos, sin
from conversion.emit.scalar import make_complex
from conversion.ir import AffineMap, Value
from conversion.rewrite.rules import require
from typeconv import I64, ComplexType, Type

_RADICES = 4, 2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31


def fft(op: Fft, b: Builder) -> Value:
    require(op.results, "it works on memrefs")
    [source], [output] = op.inputs, op.outputs
    if 0 in op.lengths or 0 in output.type.shape:
        return b.full(b.shape(output), 0, output.type.element)
    last, element = source.type.rank - 1, output.type.element
    sign = 1 if op.kind.startswith("I") else -1
    axes = range(last + 1 - len(op.lengths), last + 1)
    x = b.cast(source, source.type.with_shape(_with_lengths(op, source.type.shape)))

    if op.kind == "RFFT":
        x = b.map([x], element, lambda real: real.to(element))
        x = b.slice_along(_transform(b, x, last, sign), last, 0, op.lengths[-1] // 2 + 1)
    for axis in axes[:-1] if "R" in op.kind else axes:
        x = _transform(b, x, axis, sign)
    if op.kind == "IRFFT":
        x = _transform(b, _whole_spectrum(b, x, op.lengths[-1]), last, sign)
    if sign > 0:
        x = b.map([x], element, lambda z: _scaled(z, 1 / math.prod(op.lengths)).to(element))
    return b.cast(x, output.type)


def _with_lengths(op: Fft, shape: Sequence[int]) -> list[int]:
    *outer, last = op.lengths
    return [*shape[: -len(op.lengths)], *outer, last // 2 + 1 if op.kind == "IRFFT" else last]


def _scaled(z: Scalar, factor: float) -> Scalar:
    return make_complex(z.real * factor, z.imag * factor)


def _whole_spectrum(b: Builder, half: Value, length: int) -> Value:
    """That of a real signal is its own conjugate, mirrored."""

    def element(*place: Scalar) -> Scalar:
        *batch, k = place
        z = b.extract(half, [*batch, minimum(k, length - k)])
        is_real = k.eq(0) | (k * 2).eq(length)
        return make_complex(z.real, where(is_real, 0, where(k * 2 < length, z.imag, -z.imag)))

    return b.tabulate([*b.shape(half)[:-1], length], half.type.element, element)


def _root(turns: Scalar, parts: int, sign: int, element: Type) -> Scalar:
    """exp(sign 2 pi i turns / parts). Whole quarters are taken off first, in integers."""
    assert isinstance(element, ComplexType)
    quarters = turns.rem(parts) * 4
    quadrant = (quarters + parts // 2) / parts
    angle = (quarters - quadrant * parts).to(element.part) * (math.pi / 2 / parts)
    c, s = cos(angle), sin(angle)
    is_odd, is_opposite = (quadrant & 1).ne(0), (quadrant & 2).ne(0)
    x, y = where(is_odd, -s, c), where(is_odd, c, s)
    return make_complex(where(is_opposite, -x, x), where(is_opposite, -y, y) * sign)


def _transform(b: Builder, x: Value, axis: int, sign: int) -> Value:
    radices, rest = [], x.type.shape[axis]
    for radix in _RADICES:
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    if rest > 1:
        return _by_convolution(b, x, axis, sign)
    for position, radix in enumerate(radices):
        x = _stage(b, x, axis, sign, math.prod(radices[:position]), radix)
    return x


def _stage(b: Builder, x: Value, axis: int, sign: int, done: int, radix: int) -> Value:
    """Joins `radix` transforms of length `done`: y[p, k, s] = sum of w[p, k, q] x[k, q, s]."""
    shape, element = list(b.shape(x)), x.type.element
    rank, rest = len(shape), x.type.shape[axis] // (done * radix)

    def twiddle(p: Scalar, k: Scalar, q: Scalar) -> Scalar:
        return _root(((p * done + k) * q).to(I64), done * radix, sign, element)

    def split(sizes: Sequence[Dim]) -> list[Dim]:
        return [*shape[:axis], *sizes, *shape[axis + 1 :]]

    before, (p, k, s), after = range(axis), range(axis, axis + 3), range(axis + 3, rank + 2)
    q = rank + 2
    places = [p, k, q], [*before, k, q, s, *after], [*before, p, k, s, *after]
    groups = [*([i] for i in before), [p, k, s], *([i] for i in after)]
    [joined] = b.generic(
        [
            b.tabulate([radix, done, radix], element, twiddle),
            b.expand(x, groups, split([done, radix, rest])),
        ],
        [b.full(split([radix, done, rest]), 0, element)],
        [AffineMap.projection(q + 1, loops) for loops in places],
        lambda w, z, total: total + w * z,
        [q],
    )
    return b.collapse(joined, groups)


def _by_convolution(b: Builder, x: Value, axis: int, sign: int) -> Value:
    """Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp."""
    length, element, rank = x.type.shape[axis], x.type.element, x.type.rank
    padded = 1 << (2 * length - 2).bit_length()

    def chirp(size: int, sign: int, distance: Callable[[Scalar], Scalar]) -> Value:
        def entry(j: Scalar) -> Scalar:
            steps = distance(j).to(I64)
            return _root(steps * steps, 2 * length, sign, element)

        return b.tabulate([size], element, entry)

    def times(x: Value, line: Value, factor: float = 1) -> Value:
        maps = [AffineMap.identity(rank), AffineMap.projection(rank, [axis])]
        return b.map([x, line], element, lambda z, w: _scaled(z * w, factor), maps=maps)

    weights = chirp(length, sign, lambda j: j)
    response = _transform(b, chirp(padded, -sign, lambda j: minimum(j, padded - j)), 0, -1)
    high = [padded - length if i == axis else 0 for i in range(rank)]
    signal = b.pad(times(x, weights), b.constant(0, element), [0] * rank, high)
    convolved = _transform(b, times(_transform(b, signal, axis, -1), response), axis, 1)
    return times(b.slice_along(convolved, axis, 0, length), weights, 1 / padded)
