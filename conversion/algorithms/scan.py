"""An inclusive scan in one sweep."""

from collections.abc import Sequence
from typing import Any

from conversion.algorithms.lines import (
    Line,
    finished,
    for_each_line,
    read_all,
    write_all,
)
from conversion.dialects.linalg_ext import Scan
from conversion.emit import Builder, Dim, Scalar, minimum
from conversion.emit.loops import Carried
from conversion.ir import Value
from typeconv import IntegerType

BLOCK = 1024
"""A scan of more floats than this is summed in parts, or it would lose its small terms."""

_PARTS = 1 << 21, 1 << 14, 1 << 7
"""The lengths of the parts. Each is made of parts of the next length."""


def is_one_block(op: Scan) -> bool:
    is_exact = all(isinstance(element, IntegerType) for element in op.elements)
    return is_exact or 0 <= op.inputs[0].type.shape[op.dimension] <= BLOCK


def scan(op: Scan, b: Builder) -> Sequence[Value]:
    length, count = b.dim(op.inputs[0], op.dimension), len(op.inputs)
    parts = [] if is_one_block(op) else [n for n in _PARTS if not _is_at_most(length, n)]

    def joined(
        has_left: Scalar | bool, left: Sequence[Scalar], right: Sequence[Scalar]
    ) -> list[Scalar]:
        """Combines `left` with `right`, or gives `right` alone unless `has_left`.

        The body has no known neutral element that could stand for an empty total.
        """
        return b.if_else(has_left, lambda: b.inline(op.body, [*left, *right]), lambda: right)

    def scan_line(line: Line, *outputs: Value) -> Sequence[Value]:
        def place(i: Dim) -> list[Dim]:
            return line(length - 1 - i if op.reverse else i)

        def sweep(
            start: Dim, stop: Dim, earlier: Sequence[Scalar], outputs: Sequence[Value]
        ) -> list[Any]:
            """Scans from `start` to `stop`, and gives the total of that range and the outputs.

            `earlier` is the total of all that comes before `start`.
            """

            def emit(i: Dim, totals: Sequence[Scalar], outputs: Sequence[Value]) -> list[Carried]:
                return [
                    *totals,
                    *write_all(b, joined(start > 0, earlier, totals), outputs, place(i)),
                ]

            def step(i: Scalar, *carried: Any) -> Sequence[Carried]:
                totals = b.inline(op.body, [*carried[:count], *read_all(b, op.inputs, place(i))])
                return emit(i, totals, carried[count:])

            first = emit(start, read_all(b, op.inputs, place(start)), outputs)
            return b.for_range(start + 1, stop, step, first)

        def sweep_parts(
            depth: int, start: Dim, stop: Dim, earlier: Sequence[Scalar], outputs: Sequence[Value]
        ) -> list[Any]:
            if depth == len(parts):
                return sweep(start, stop, earlier, outputs)

            def one_part(at: Scalar, *carried: Any) -> Sequence[Carried]:
                totals, end = carried[:count], minimum(at + parts[depth], stop)
                before = b.if_else(
                    at > start, lambda: joined(start > 0, earlier, totals), lambda: earlier
                )
                swept = sweep_parts(depth + 1, at, end, before, carried[count:])
                return [*joined(at > start, totals, swept[:count]), *swept[count:]]

            return b.for_range(start, stop, one_part, [*earlier, *outputs], step=parts[depth])

        unread = [b.constant(0, element) for element in op.elements] if parts else []
        return sweep_parts(0, 0, length, unread, outputs)[count:]

    outputs = b.if_else(
        length > 0,
        lambda: for_each_line(b, op.inputs[0], op.dimension, scan_line, op.outputs),
        lambda: op.outputs,
    )
    return finished(b, op, outputs)


def _is_at_most(length: Dim, limit: int) -> bool:
    return isinstance(length, int) and length <= limit
