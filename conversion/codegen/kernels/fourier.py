"""Fourier transforms of as many lines at once as a vector has lanes.

The lines are copied to a buffer, in which each number is a vector of real parts and one of
imaginary parts. The stages work there in place, and leave the bins in digit-reversed order.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

from conversion.algorithms.fourier import FORWARD, INVERSE
from conversion.codegen.kernels.butterflies import Pair, butterfly
from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.strides import flatten, guess
from conversion.codegen.kernels.tasks import Span, ceil_div, in_tasks, task_count
from conversion.codegen.kernels.vectors import copy_transposed, load_vector, store_vector
from conversion.codegen.ops import FftLines
from conversion.dialects import memref, vector
from conversion.emit import Dim, Scalar, minimum
from conversion.emit.tensors import product
from conversion.ir import Value
from typeconv import INDEX, ComplexType, VectorType


@kernel_rules.rule(FftLines)
def lines_side_by_side(op: FftLines, b: KernelBuilder) -> list[Value]:
    lines = _Lines(op, b)
    outer, _, inner = b.shape(op.inputs[0])
    blocks = (
        [ceil_div(outer, lines.lanes), 1] if inner == 1 else [outer, ceil_div(inner, lines.lanes)]
    )
    work = product(blocks) * lines.length * lines.lanes * 8 * len(op.radices)
    in_tasks(b, blocks, minimum(task_count(work), 16), lines.task)
    return []


class _Lines:
    def __init__(self, op: FftLines, b: KernelBuilder) -> None:
        self._op, self._b, self.length = op, b, math.prod(op.radices)
        self._source, self._roots, self._order, self._target = op.operands
        element = self._roots.type.element
        assert isinstance(element, ComplexType)
        self.lanes = b.machine.vector_bytes // element.part.element_bytes
        self._vector = VectorType((self.lanes,), element.part)
        self._sign = INVERSE if op.kind.startswith("I") else FORWARD

    def task(self, spans: Sequence[Span]) -> None:
        b, kind = self._b, self._op.kind
        self._buffer = b.allocate([(self.length + 1) * 2 * self.lanes], self._vector.element)

        def block(outer: Scalar, inner: Scalar) -> None:
            self._copy(outer, inner, lambda k: k, is_source=True)
            if kind == "IRFFT":
                self._mix(lambda k: k)
            self._stages()
            if kind == "RFFT":
                self._mix(self._place)
            self._copy(outer, inner, self._place, is_source=False)

        b.for_range(*spans[0], lambda i: b.for_range(*spans[1], lambda j: block(i, j)))
        b.create(memref.Dealloc, [self._buffer])

    def _place(self, bin: Dim) -> Dim:
        return self._b.extract(self._order, [bin]).to(INDEX)

    def _read(self, at: Dim) -> Pair:
        places = ((at * 2 + part) * self.lanes for part in (0, 1))
        return Pair(*(load_vector(self._b, self._buffer, x, self._vector) for x in places))

    def _write(self, at: Dim, z: Pair) -> None:
        for part, x in enumerate((z.real, z.imag)):
            store_vector(self._b, x, self._buffer, (at * 2 + part) * self.lanes)

    def _root(self, turns: Dim) -> Pair:
        w = self._b.extract(self._roots, [turns])
        return Pair(w.real.broadcast(self._vector), w.imag.broadcast(self._vector))

    def _stages(self) -> None:
        """Builds all stages, by decimation in frequency.

        The last has no twiddle factors, and divides an inverse transform by its length.
        """
        b, (*radices, last) = self._b, self._op.radices
        span = self.length
        for radix, equal in groupby(radices):
            count = len(list(equal))
            b.for_range(0, count, lambda _, span, radix=radix: [self._stage(span, radix)], [span])
            span //= radix**count

        def finish(start: Scalar) -> None:
            bins = butterfly([self._read(start + q) for q in range(last)], self._sign)
            for q, z in enumerate(bins):
                self._write(start + q, z.scaled(1 / self.length) if self._sign == INVERSE else z)

        b.for_range(0, self.length, finish, step=last)

    def _stage(self, span: Scalar, radix: int) -> Scalar:
        """Splits each transform of length `span` into `radix` shorter ones. Gives their length."""
        b, gap, step = self._b, span / radix, self._roots.type.shape[0] / span

        def points(start: Scalar, j: Scalar) -> None:
            places = [start + j + gap * q for q in range(radix)]
            for q, z in enumerate(butterfly(list(map(self._read, places)), self._sign)):
                self._write(places[q], z * self._root(j * step * q) if q else z)

        def one_transform(number: Scalar) -> None:
            b.for_range(0, gap, lambda j: points(number * span, j))

        b.for_range(0, self.length / span, one_transform)
        return gap

    def _mix(self, place: Callable[[Dim], Dim]) -> None:
        """Converts between a real signal's spectrum and that of its samples paired as complex."""
        first, last = self._read(0), self._read(self.length)
        if self._sign == INVERSE:
            self._write(0, Pair(first.real + last.real, first.real - last.real).scaled(0.5))
        else:
            self._write(0, Pair(first.real + first.imag, first.real.like(0)))
            self._write(self.length, Pair(first.real - first.imag, first.real.like(0)))

        def bins(k: Scalar) -> None:
            here, there = place(k), place(self.length - k)
            z, mirrored = self._read(here), self._read(there).conjugate()
            even = (z + mirrored).scaled(0.5)
            odd = ((z - mirrored).scaled(0.5) * self._root(k)).turned(self._sign)
            self._write(here, even + odd)
            self._write(there, (even - odd).conjugate())

        self._b.for_range(1, self.length // 2 + 1, bins)

    def _copy(
        self, outer: Scalar, inner: Scalar, place: Callable[[Dim], Dim], *, is_source: bool
    ) -> None:
        """Copies a block of lines from the source into the buffer, or from there to the target.

        The last block repeats some lines, to fill its lanes.
        """
        b, lanes, array = self._b, self.lanes, self._source if is_source else self._target
        count, length, width = b.shape(array)
        parts = 1 + isinstance(array.type.element, ComplexType)
        memory, strides = flatten(b, array, self._vector.element)
        steps = [stride * parts for stride in strides]

        def in_buffer(at: Dim) -> Dim:
            index = b.constant(at, INDEX)
            return (place(index >> 1) * 2 + (index & 1)) * lanes

        def line_start(lane: Dim) -> Dim:
            if width == 1:
                return minimum(outer * lanes + lane, count - 1) * steps[0]
            return outer * steps[0] + (minimum(inner * lanes, width - lanes) + lane) * steps[2]

        def one_number(at: Sequence[Dim]) -> None:
            k, lane, part = at
            ends = [
                (memory, line_start(lane) + k * steps[1] + part),
                (self._buffer, in_buffer(k * parts + part) + lane),
            ]
            (source, here), (target, there) = ends if is_source else ends[::-1]
            b.store(b.extract(source, [here]), target, [there])

        def one_row(k: Scalar) -> None:
            starts = [line_start(0) + k * steps[1] + half * lanes for half in (0, 1)]
            if is_source:
                low, high = (load_vector(b, memory, at, self._vector) for at in starts)
                self._write(k, Pair(*(_picked(low, high, range(i, 2 * lanes, 2)) for i in (0, 1))))
            else:
                z = self._read(place(k))
                mask = [lane + side for lane in range(lanes) for side in (0, lanes)]
                for at, half in zip(starts, (mask[:lanes], mask[lanes:]), strict=True):
                    store_vector(b, _picked(z.real, z.imag, half), memory, at)

        def own_lanes() -> None:
            """Stores only the lanes that the previous block did not have.

            In place, that block had overwritten the shared lines before this one read them.
            """
            count = guess(width) % lanes
            b.for_each(
                [length, count, parts], lambda x: one_number([x[0], x[1] + (lanes - count), x[2]])
            )

        if self._source is self._target and not is_source and width != 1 and guess(width) % lanes:
            b.if_else(inner < width // lanes, lambda: b.for_range(0, length, one_row), own_lanes)
        elif steps[1 if width == 1 else 2] != parts:
            b.for_each([length, lanes, parts], one_number)
        elif width != 1:
            b.for_range(0, length, one_row)
        elif is_source:
            shape = lanes, length * parts
            copy_transposed(b, memory, line_start, shape, self._buffer, lambda at: at * lanes)
        else:
            copy_transposed(b, self._buffer, in_buffer, (length * parts, lanes), memory, line_start)


def _picked(first: Scalar, second: Scalar, lanes: Sequence[int]) -> Scalar:
    return first.apply(vector.Shuffle, second, attributes={"mask": tuple(lanes)})
