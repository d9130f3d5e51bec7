"""One side of a product: an element of an input, or one that is widened or scaled as it is read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

from conversion.codegen.kernels.rules import KernelBuilder
from conversion.codegen.kernels.vectors import load_vector
from conversion.dialects import arith, linalg, math, vector
from conversion.dialects.linalg import Structured
from conversion.emit import Dim, Scalar
from conversion.emit.tensors import is_buffer
from conversion.interfaces.constants import integer_constant
from conversion.ir import Operation, Value
from conversion.rewrite.rules import require
from typeconv import FloatType, IntegerType, VectorType

Place = dict[int, Dim]
"""An offset for each of some streams. A stream is an operand, or a loop counter that is read."""

Steps = Callable[[int], "Dim | None"]
"""Each stream's stride along some loop."""


class Factor:
    def __init__(self, b: KernelBuilder, op: Structured, value: Value) -> None:
        self._b, self._value, self._memories = b, value, b.nest.memories
        needed, self._ops = {value}, list[Operation]()
        for inner in reversed(op.body.body()):
            if not needed.isdisjoint(inner.results):
                require(inner.pure and not inner.regions, "a factor reads memory, or branches")
                needed.update(inner.operands)
                self._ops.insert(0, inner)
        self._sources = {x: stream for stream, x in enumerate(op.body.args) if x in needed}
        for index in [inner for inner in self._ops if isinstance(inner, linalg.Index)]:
            self._sources[index.result] = len(op.operands) + b.nest.counters.index(index.loop)
            self._ops.remove(index)
        self.streams = list(dict.fromkeys(self._sources.values()))
        self._stored = [
            i for i in self.streams if i < len(op.operands) and is_buffer(op.operands[i])
        ]
        self.byte_count = sum(max(op.operands[i].type.size, 0) for i in self._stored)
        self.is_stored = not self._ops
        defined = {*self._sources, *(x for inner in self._ops for x in inner.results)}
        read = [*(x for inner in self._ops for x in inner.operands), value]
        self.captures = [x for x in dict.fromkeys(read) if x not in defined]

    @property
    def form(self) -> Hashable:
        """A key that is equal for factors that do the same to the same streams and captures."""
        values = [*self._sources, *self.captures, *(x for op in self._ops for x in op.results)]
        steps = [(op.form(), *map(values.index, op.operands)) for op in self._ops]
        return tuple(self._sources.values()), len(self.captures), *steps, values.index(self._value)

    def at(self, place: Place) -> Scalar:
        mapping = {value: self._read(stream, place) for value, stream in self._sources.items()}
        for op in self._ops:
            self._b.clone(op, mapping)
        return self._b.scalar(mapping.get(self._value, self._value))

    def _read(self, stream: int, place: Place) -> Value:
        if stream >= len(self._memories):
            return self._b.index(place[stream])
        return self._b.extract(self._memories[stream], [place[stream]]).value

    def runs_along(self, steps: Steps, longest: int = 1) -> bool:
        """Whether `vector_at` can read the factor along a loop, with strides of 1 or `longest`."""
        moving = [stream for stream in self.streams if steps(stream) != 0]
        if not moving or any(x not in self._stored or steps(x) not in (1, longest) for x in moving):
            return False
        elements = (self._memories[stream].type.element for stream in moving)
        is_whole = all(isinstance(x, IntegerType | FloatType) and x.width > 1 for x in elements)
        return is_whole and all(map(_has_vector_form, self._ops))

    def vector_at(self, place: Place, steps: Steps, lanes: int) -> Scalar:
        b, mapping = self._b, {}
        for value, stream in self._sources.items():
            if steps(stream) == 0:
                mapping[value] = self._read(stream, place)
            else:
                mapping[value] = self._lanes(stream, place[stream], steps(stream) == 2, lanes).value

        def spread(value: Value) -> Value:
            if isinstance(value.type, VectorType):
                return value
            return b.scalar(value).broadcast(VectorType((lanes,), value.type)).value

        for op in self._ops:
            operands = [mapping.get(value, value) for value in op.operands]
            if any(isinstance(value.type, VectorType) for value in operands):
                type = VectorType((lanes,), op.result.type)
                mapping[op.result] = b.emit(
                    op.__class__, map(spread, operands), type, op.attributes
                )
            else:
                b.clone(op, mapping)
        return b.scalar(spread(mapping[self._value]))

    def _lanes(self, stream: int, at: Dim, skips: bool, lanes: int) -> Scalar:
        b, memory = self._b, self._memories[stream]
        type = VectorType((lanes,), memory.type.element)
        first = load_vector(b, memory, at, type)
        if not skips:
            return first
        last = load_vector(b, memory, at + (lanes - 1), type)  # one more would read past the end
        mask = tuple(2 * lane + (2 * lane >= lanes) for lane in range(lanes))
        return first.apply(vector.Shuffle, last, attributes={"mask": mask})

    @property
    def signed_bits(self) -> int:
        """The most bits that an integer factor needs, as a signed number."""
        return _signed_bits(self._value, {x: op for op in self._ops for x in op.results})


def _has_vector_form(op: Operation) -> bool:
    return isinstance(op, math.Fma) or (op.name.startswith("arith.") and len(op.results) == 1)


def _signed_bits(value: Value, producers: Mapping[Value, Operation], depth: int = 4) -> int:
    if (number := integer_constant(value)) is not None:
        return number.bit_length() + 1
    op = producers.get(value)
    if isinstance(op, arith.ExtSI | arith.ExtUI):
        return op.source.type.width + isinstance(op, arith.ExtUI)
    if isinstance(op, arith.AddI | arith.SubI) and depth:
        return 1 + max(_signed_bits(x, producers, depth - 1) for x in op.operands)
    return value.type.width
