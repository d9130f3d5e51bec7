"""Top-k with a heap in the outputs, whose root is the worst of the best so far: n log k."""

from collections.abc import Sequence

from conversion.algorithms.lines import (
    Line,
    finished,
    for_each_line,
    read_all,
    write_all,
)
from conversion.dialects.linalg_ext import TopK
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.emit.loops import Carried
from conversion.ir import Value
from typeconv import I1

Entry = Sequence[Scalar]
"""An element and its index."""


def top_k(op: TopK, b: Builder) -> Sequence[Value]:
    [source], axis = op.inputs, op.outputs[0].type.rank - 1
    length, count = b.dim(source, axis), b.dim(op.outputs[0], axis)

    def select(line: Line, *heap: Value) -> Sequence[Value]:
        def entry(i: Scalar) -> Entry:
            return b.extract(source, line(i)), i.to(op.elements[1])

        def build(i: Scalar, *heap: Value) -> Sequence[Value]:
            slot = count - 1 - i
            new = entry(slot)
            return _sink(b, op, line, write_all(b, new, heap, line(slot)), new, slot, count)

        def offer(i: Scalar, worst: Scalar, *heap: Value) -> Sequence[Carried]:
            """Puts element `i` in the heap if it beats the worst one there.

            A later element loses a tie, so one comparison decides.
            """
            candidate = entry(i)

            def admit() -> Sequence[Carried]:
                changed = _sink(b, op, line, heap, candidate, 0, count)
                return b.extract(changed[0], line(0)), *changed

            [is_better] = b.inline(op.body, [candidate[0], worst])
            return b.if_else(is_better, admit, lambda: [worst, *heap])

        def drain(i: Scalar, *heap: Value) -> Sequence[Value]:
            last = count - i
            worst, moved = read_all(b, heap, line(0)), read_all(b, heap, line(last))
            return _sink(b, op, line, write_all(b, worst, heap, line(last)), moved, 0, last)

        built = b.for_range(0, count, build, heap)
        _, *best = b.for_range(count, length, offer, [b.extract(built[0], line(0)), *built])
        return b.for_range(1, count, drain, best)

    outputs = b.if_else(
        count > 0, lambda: for_each_line(b, source, axis, select, op.outputs), lambda: op.outputs
    )
    return finished(b, op, outputs)


def _sink(
    b: Builder, op: TopK, line: Line, heap: Sequence[Value], entry: Entry, slot: Dim, size: Dim
) -> Sequence[Value]:
    """Sifts an entry down from `slot`, for as long as a child is worse than it."""

    def is_worse(x: Entry, y: Entry) -> Scalar:
        [x_first], [y_first] = b.inline(op.body, [x[0], y[0]]), b.inline(op.body, [y[0], x[0]])
        return y_first | (~x_first & (x[1] > y[1]))

    def step(slot: Scalar, _: Scalar, *heap: Value) -> Sequence[Carried]:
        left, right = (minimum(slot * 2 + side, size - 1) for side in (1, 2))
        child = where(is_worse(*(read_all(b, heap, line(at)) for at in (right, left))), right, left)
        below = read_all(b, heap, line(child))
        sinks = (slot * 2 + 1 < size) & is_worse(below, entry)
        stored = (where(sinks, x, y) for x, y in zip(below, entry, strict=True))
        return child, sinks, *write_all(b, stored, heap, line(slot))

    going = b.constant(True, I1)
    return b.while_loop(lambda _, sinks, *heap: sinks, step, [slot, going, *heap])[2:]
