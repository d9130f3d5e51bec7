"""Loop nests for a structured op, ordered so that LLVM can vectorise the innermost loop."""

import math
from collections.abc import Sequence

from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.strides import Loop, guess
from conversion.codegen.kernels.tasks import Span, in_tasks, task_count
from conversion.dialects import arith
from conversion.dialects import math as math_ops
from conversion.dialects.linalg import Structured
from conversion.emit import Dim, Scalar
from conversion.emit.tensors import product
from conversion.ir import Region, Value

_MOST_UNROLLED_OPS = 128
_TINY = 9
"""A reduction this short is unrolled, so that the loop around it is the one that vectorises."""


def work_of(body: Region) -> int:
    """Roughly how many vector instructions a body takes, with its loads and stores."""
    costs = (
        16 if op.regions or (op.name.startswith("math.") and type(op) is not math_ops.AbsF) else 1
        for op in body.walk()
        if not isinstance(op, arith.Constant)
    )
    return len(body.args) + sum(costs)


@kernel_rules.rule(Structured)
def plain_nest(op: Structured, b: KernelBuilder) -> list[Value]:
    LoopNest(b, op).emit()
    return []


class LoopNest:
    def __init__(self, b: KernelBuilder, op: Structured) -> None:
        self._b, self._op, self._nest = b, op, (nest := b.nest)
        self._outputs = range(len(op.inputs), len(op.operands))
        reductions = [loop for loop in nest.loops if loop.is_reduction]
        length = math.prod(guess(loop.size) for loop in reductions)
        self._unrolls = length <= _TINY and length * len(op.body.walk()) <= _MOST_UNROLLED_OPS
        self._loops = self._ordered(reductions)
        # From this depth on the outputs stay at one place, so they are held in registers.
        self._held_from = len(self._loops)
        while self._held_from and self._stays(self._loops[self._held_from - 1]):
            self._held_from -= 1
        self._initial: Scalar | None = None  # stands for the old contents of the output
        self._memories = list(nest.memories)

    @property
    def visits_outputs_once(self) -> bool:
        return not any(loop.is_reduction for loop in self._loops[: self._held_from])

    def _stays(self, loop: Loop) -> bool:
        return loop.is_reduction and all(loop.strides[i] == 0 for i in self._outputs)

    def _ordered(self, reductions: list[Loop]) -> list[Loop]:
        parallel = [loop for loop in self._nest.loops if not loop.is_reduction]
        candidates = parallel if self._unrolls else parallel + reductions[-1:]
        if not candidates:
            return reductions
        inner = min(reversed(candidates), key=self._cost_as_innermost)
        outer = [loop for loop in parallel if loop is not inner]
        if inner.is_reduction:
            return outer + reductions
        return [*outer, inner, *reductions] if self._unrolls else [*outer, *reductions, inner]

    def _cost_as_innermost(self, loop: Loop) -> float:
        strides = [guess(stride) for stride in loop.strides[: len(self._op.operands)]]
        jumps = sum(1 + (i in self._outputs) / 2 for i, stride in enumerate(strides) if stride > 1)
        return jumps + 4 / max(1, guess(loop.size))

    def emit(self) -> None:
        loops = self._loops
        if self.visits_outputs_once:
            self._initial = self._b.take_fill()
        parallel = [depth for depth, loop in enumerate(loops) if not loop.is_reduction]

        def task(cut: Sequence[Span]) -> None:
            spans = dict(zip(parallel, cut, strict=True))
            whole = [spans.get(depth, (0, loop.size)) for depth, loop in enumerate(loops)]
            self._outer(whole, 0, self._nest.offsets)

        work = product(loop.size for loop in loops) * work_of(self._op.body)
        sizes = [loops[depth].size for depth in parallel]
        in_tasks(self._b, sizes, task_count(work), task, self._multiples(parallel))

    def _multiples(self, parallel: Sequence[int]) -> list[int]:
        """For each parallel loop, the multiple at which it may be split between tasks."""
        multiples, threads = [1] * len(parallel), self._b.machine.threads
        if parallel and (len(self._loops) - 1 in parallel or self._unrolls):
            # Whole vectors. Under a reduction, long runs of them, which help the prefetcher.
            runs = 1 if self.visits_outputs_once else guess(self._loops[-1].size) // 64 // threads
            multiples[-1] = 64 * min(max(runs, 1), 16)
        return multiples

    def _outer(self, spans: Sequence[Span], depth: int, offsets: Sequence[Dim]) -> None:
        if depth < self._held_from:
            loop = self._loops[depth]
            self._b.for_range(
                *spans[depth], lambda i: self._outer(spans, depth + 1, loop.advance(offsets, i))
            )
        else:
            self._update(offsets)

    def _update(self, offsets: Sequence[Dim]) -> None:
        initial = self._initial
        old = [self._read(i, offsets) if initial is None else initial for i in self._outputs]
        for i, new in zip(self._outputs, self._inner(self._held_from, offsets, old), strict=True):
            self._b.store(new, self._memories[i], [offsets[i]])

    def _inner(
        self, depth: int, offsets: Sequence[Dim], held: Sequence[Scalar]
    ) -> Sequence[Scalar]:
        if depth == len(self._loops):
            return self._point(offsets, held)
        loop = self._loops[depth]

        def step(i: Dim, *held: Scalar) -> Sequence[Scalar]:
            return self._inner(depth + 1, loop.advance(offsets, i), held)

        if not self._unrolls:
            return self._b.for_range(0, loop.size, step, held)
        for i in range(guess(loop.size)):
            held = step(i, *held)
        return held

    def _read(self, operand: int, offsets: Sequence[Dim]) -> Scalar:
        argument = self._op.body.args[operand]
        is_carried = operand in self._outputs and self._held_from < len(self._loops)
        if not (argument.uses or is_carried):
            return self._b.scalar(argument)
        return self._b.extract(self._memories[operand], [offsets[operand]])

    def _point(self, offsets: Sequence[Dim], held: Sequence[Scalar]) -> list[Scalar]:
        op = self._op
        counters: list[Dim] = [0] * len(op.iterators)
        for loop, counter in zip(self._nest.counters, offsets[len(op.operands) :], strict=True):
            counters[loop] = counter
        inputs = [self._read(i, offsets) for i in range(len(op.inputs))]
        results = self._b.inline(op.body, [*inputs, *held], counters)
        for result, old in zip(results, held, strict=True):
            combiner = result.value.producer
            is_reduced = self._held_from < len(self._loops) and not self._unrolls
            is_plain = isinstance(combiner, arith.AddF | arith.MulF)
            if is_reduced and combiner and is_plain and old.value in combiner.operands:
                combiner.set_attribute("fastmath", "reassoc")  # else each step waits for the last
        return results
