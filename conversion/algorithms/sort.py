"""A stable merge sort, from the bottom up: n log n comparisons for any input."""

from collections.abc import Sequence

from conversion.algorithms.lines import (
    Line,
    finished,
    for_each_line,
    read_all,
    scratch,
    write_all,
)
from conversion.dialects.linalg_ext import Sort
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.emit.loops import Carried
from conversion.ir import Value


def scratch_shape(b: Builder, op: Sort) -> list[Dim]:
    return [2, b.dim(op.inputs[0], op.dimension)]


def merge_sort(
    op: Sort, b: Builder, rows: Sequence[Value] = (), sorted_run: Dim = 1
) -> Sequence[Value]:
    """Sorts each line by passes that merge from one row of a scratch array into the other.

    So no buffers are swapped. The lines are made of runs of length `sorted_run` that are in order
    already.
    """
    length, count = b.dim(op.inputs[0], op.dimension), len(op.inputs)

    def sort_line(line: Line, *carried: Value) -> Sequence[Value]:
        outputs, rows = carried[:count], carried[count:]

        def load(i: Scalar, *rows: Value) -> Sequence[Value]:
            return write_all(b, read_all(b, op.inputs, line(i)), rows, [0, i])

        def merge_pass(run: Scalar, row: Scalar, *rows: Value) -> Sequence[Carried]:
            def merge_pair(pair: Scalar, *rows: Value) -> Sequence[Value]:
                start = pair * run * 2
                middle, end = minimum(start + run, length), minimum(start + run * 2, length)
                return _merge(b, op, rows, row, start, middle, end)

            pairs = (length + run * 2 - 1) / (run * 2)
            return run * 2, 1 - row, *b.for_range(0, pairs, merge_pair, rows)

        loaded = b.for_range(0, length, load, rows)
        first = [sorted_run, 0, *loaded]
        _, row, *merged = b.while_loop(lambda run, *_: run < length, merge_pass, first)

        def unload(i: Scalar, *outputs: Value) -> Sequence[Value]:
            return write_all(b, read_all(b, merged, [row, i]), outputs, line(i))

        return [*b.for_range(0, length, unload, outputs), *merged]

    rows = rows or [scratch(b, op, scratch_shape(b, op), element) for element in op.elements]
    carried = for_each_line(b, op.inputs[0], op.dimension, sort_line, [*op.outputs, *rows])
    return finished(b, op, carried[:count], rows)


def _merge(
    b: Builder, op: Sort, rows: Sequence[Value], row: Scalar, start: Dim, middle: Dim, end: Dim
) -> Sequence[Value]:
    """Merges two sorted runs.

    On a tie the left run wins. There are no branches, which would be mispredicted half the time.
    """

    def step(target: Scalar, left: Scalar, right: Scalar, *rows: Value) -> Sequence[Carried]:
        lefts, rights = (read_all(b, rows, [row, minimum(at, end - 1)]) for at in (left, right))
        pairs = list(zip(rights, lefts, strict=True))
        [right_is_first] = b.inline(op.body, [x for pair in pairs for x in pair])
        takes_right = (left >= middle) | ((right < end) & right_is_first)
        written = write_all(
            b, (where(takes_right, *pair) for pair in pairs), rows, [1 - row, target]
        )
        return where(takes_right, left, left + 1), where(takes_right, right + 1, right), *written

    return b.for_range(start, end, step, [start, middle, *rows])[2:]
