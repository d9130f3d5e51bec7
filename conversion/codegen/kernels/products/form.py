"""Sees a structured op as batches of rows times columns, summed over a depth."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

from conversion.codegen.kernels.products.factors import Factor, Place
from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.strides import Loop, guess
from conversion.codegen.legalize import legalization_for
from conversion.dialects import arith, complex
from conversion.dialects.linalg import Structured
from conversion.emit import Dim, Scalar
from conversion.emit.tensors import product
from conversion.ir import Value
from conversion.rewrite.rules import require
from typeconv import F32, F64, I32, I64, ComplexType, Type

_SUBTRACTIONS = arith.SubF, complex.Sub


def _form(numbers: Iterable[Dim]) -> Hashable:
    return tuple([x if isinstance(x, int) else None for x in numbers])


class Axis:
    """Several loops that are treated as one."""

    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops, self.size = loops, product(loop.size for loop in loops)
        self._even: set[int] = set()  # the streams whose stride is known to be uniform

    def hidden(self, b: KernelBuilder) -> Axis:
        """A copy whose sizes and strides do not fold, so that a shared kernel can take them."""

        def hidden(stride: Dim) -> Dim:
            return stride if stride in (0, 1) else b.hidden(stride)

        if not self.loops:
            return self
        streams = range(len(self.loops[0].strides))
        axis = Axis(
            [
                Loop(b.hidden(x.size), tuple(map(hidden, x.strides)), x.is_reduction)
                for x in self.loops
            ]
        )
        axis._even = {stream for stream in streams if self.stride(stream) is not None}
        return axis

    @property
    def numbers(self) -> list[Dim]:
        return [self.size, *(x for loop in self.loops for x in (loop.size, *loop.strides))]

    @property
    def form(self) -> Hashable:
        return _form(self.numbers), frozenset(self._even)

    def stride(self, stream: int) -> Dim | None:
        """A stream's stride along the axis, or None if its steps are not all equal."""
        for outer, inner in zip(self.loops, self.loops[1:], strict=False):
            if stream not in self._even and not outer.continues(inner, [stream]):
                return None
        return self.loops[-1].strides[stream] if self.loops else 0

    def advance(self, place: Place, index: Dim) -> Place:
        strides = {stream: self.stride(stream) for stream in place}
        digits = self._digits(index) if any(x is None for x in strides.values()) else []

        def distance(stream: int) -> Dim:
            if (stride := strides[stream]) is not None:
                return index * stride
            return sum(x * loop.strides[stream] for x, loop in zip(digits, self.loops, strict=True))

        return {stream: at + distance(stream) for stream, at in place.items()}

    def _digits(self, index: Dim) -> list[Dim]:
        digits = []
        for loop in reversed(self.loops[1:]):
            outer = index // loop.size if isinstance(index, int) else index / loop.size
            digits.append(index - outer * loop.size)
            index = outer
        return [index, *reversed(digits)]


class Product(NamedTuple):
    """An op seen as a batched matrix product.

    `line` is the factor that varies with the row, and `panel` the one that varies with the column.
    """

    line: Factor
    panel: Factor
    batch: Axis
    rows: Axis
    columns: Axis
    depth: Axis
    out: int  # the stream of the output
    element: Type
    subtracts: bool
    memories: Sequence[Value]  # of each operand
    offsets: Sequence[Dim]  # of each stream

    @property
    def turned(self) -> Product:
        return self._replace(line=self.panel, panel=self.line, rows=self.columns, columns=self.rows)

    @property
    def axes(self) -> dict[str, Axis]:
        return {name: getattr(self, name) for name in ("batch", "rows", "columns", "depth")}

    def hidden(self, b: KernelBuilder) -> Product:
        axes: dict[str, Any] = {name: axis.hidden(b) for name, axis in self.axes.items()}
        return self._replace(**axes, offsets=list(map(b.hidden, self.offsets)))

    @property
    def form(self) -> Hashable:
        """A key of all that code for the product can depend on, apart from its `values`."""
        axes = [axis.form for axis in self.axes.values()]
        return self.line.form, self.panel.form, *axes, self.out, self.subtracts, _form(self.offsets)

    @property
    def values(self) -> list[Value]:
        """All that code for the product can read."""
        numbers = [*self.offsets, *(x for axis in self.axes.values() for x in axis.numbers)]
        scalars = (x.value for x in numbers if isinstance(x, Scalar))
        return [*self.memories, *self.line.captures, *self.panel.captures, *scalars]

    def places(self, batch: Dim) -> list[Place]:
        """Where the line, the panel and the output of one batch begin."""
        groups = self.line.streams, self.panel.streams, [self.out]
        starts = ({stream: self.offsets[stream] for stream in streams} for streams in groups)
        return [self.batch.advance(start, batch) for start in starts]

    def combine(self, old: Scalar, term: Scalar) -> Scalar:
        return old - term if self.subtracts else old + term


def product_of(b: KernelBuilder, op: Structured, least_work: int) -> Product:
    """Views an op as a product. Raises Refusal if it is not one, or is too small."""
    loops, out, element = b.nest.loops, len(op.inputs), op.outputs[0].type.element
    is_reduced = all(x.strides[out] == 0 for x in loops if x.is_reduction)
    require(is_reduced and is_product(op), "it is not a sum of products")
    require(prod(guess(x.size) for x in loops) >= least_work, "it is too small")
    part = element.part if isinstance(element, ComplexType) else element
    require(part in (F32, F64, I32, I64), "its sum is of a narrow type")
    if part is element:  # so that the factors hold only ops that have a vector form
        legalization_for(b.machine).apply(op)
    multiplication = _term(op).producer
    assert multiplication is not None
    line, panel = (Factor(b, op, value) for value in multiplication.operands)
    require(out not in line.streams + panel.streams, "a factor reads the sum")

    def moves(loop: Loop, streams: Iterable[int]) -> bool:
        return any(loop.strides[stream] != 0 for stream in streams)

    parallel = sorted(
        (x for x in loops if not x.is_reduction), key=lambda x: -guess(x.strides[out])
    )
    roles: dict[tuple[bool, bool], list[Loop]] = {(False, True): [], (True, False): []}
    batch: list[Loop] = []
    for loop in parallel:
        roles.get((moves(loop, line.streams), moves(loop, panel.streams)), batch).append(loop)
    depth = sorted((x for x in loops if x.is_reduction), key=lambda x: -sum(map(guess, x.strides)))
    axes = map(Axis, (batch, roles[True, False], roles[False, True], depth))
    subtracts = isinstance(op.body.yielded[0].producer, _SUBTRACTIONS)
    return Product(line, panel, *axes, out, element, subtracts, b.nest.memories, b.nest.offsets)  # type: ignore[call-arg, arg-type]


def is_product(op: Structured) -> bool:
    """Whether the body adds a product to its one output, or subtracts one from it."""
    total, add = op.body.args[-1], op.body.yielded[0].producer
    if not isinstance(add, (arith.AddF, arith.AddI, complex.Add, *_SUBTRACTIONS)):
        return False
    terms = add.operands[:1] if isinstance(add, _SUBTRACTIONS) else add.operands
    multiplies = isinstance(_term(op).producer, arith.MulF | arith.MulI | complex.Mul)
    is_pure = not any(inner.has_effects for inner in op.body.body())
    return (
        total in terms and multiplies and is_pure and len(op.outputs) == 1 and bool(op.reductions)
    )


def _term(op: Structured) -> Value:
    add = op.body.yielded[0].producer
    assert add is not None
    return add.operands[add.operands[0] is op.body.args[-1]]
