"""An inclusive scan in one sweep."""

from collections.abc import Sequence
from typing import Any

from conversion.dialects.linalg_ext import Scan
from conversion.emit import Builder, Dim, Scalar, minimum
from conversion.emit.loops import Carried
from conversion.ir import Value
from conversion.transforms.expansions.lines import (
    Line,
    finished,
    for_each_line,
    read_all,
    write_all,
)
from typeconv import IntegerType

BLOCK = 1024
"""Floats are totalled block by block, or a long sum would lose its small terms."""


def is_one_block(op: Scan) -> bool:
    is_exact = all(isinstance(element, IntegerType) for element in op.elements)
    return is_exact or 0 <= op.inputs[0].type.shape[op.dimension] <= BLOCK


def scan(op: Scan, b: Builder) -> Sequence[Value]:
    length, count = b.dim(op.inputs[0], op.dimension), len(op.inputs)

    def scan_line(line: Line, *outputs: Value) -> Sequence[Value]:
        def place(i: Dim) -> list[Dim]:
            return line(length - 1 - i if op.reverse else i)

        def sweep(
            start: Dim, stop: Dim, earlier: Sequence[Scalar], outputs: Sequence[Value]
        ) -> Sequence[Value]:
            """`earlier` is the total before `start`, if there is one."""

            def emit(i: Dim, totals: Sequence[Scalar], outputs: Sequence[Value]) -> list[Carried]:
                whole = b.inline(op.body, [*earlier, *totals]) if earlier else totals
                return [*totals, *write_all(b, whole, outputs, place(i))]

            def step(i: Scalar, *carried: Any) -> Sequence[Carried]:
                totals = b.inline(op.body, [*carried[:count], *read_all(b, op.inputs, place(i))])
                return emit(i, totals, carried[count:])

            first = emit(start, read_all(b, op.inputs, place(start)), outputs)
            return b.for_range(start + 1, stop, step, first)[count:]

        def later_block(start: Scalar, *outputs: Value) -> Sequence[Value]:
            earlier = read_all(b, outputs, place(start - 1))
            return sweep(start, minimum(start + BLOCK, length), earlier, outputs)

        if is_one_block(op):
            return sweep(0, length, (), outputs)
        begun = sweep(0, minimum(length, BLOCK), (), outputs)
        return b.for_range(BLOCK, length, later_block, begun, step=BLOCK)

    outputs = b.if_else(
        length > 0,
        lambda: for_each_line(b, op.inputs[0], op.dimension, scan_line, op.outputs),
        lambda: op.outputs,
    )
    return finished(b, op, outputs)
