"""The IR at one moment: its text, and which op each line belongs to."""

import re
from typing import NamedTuple

from conversion.dialects.builtin import Module
from conversion.ir import Operation
from conversion.syntax.blobs import MARK
from conversion.syntax.printer import Printer

_LONGEST_LINE = 1000
_EDGE = re.compile("\0(<?)")
_BLOB = re.compile(f'"0x{MARK}\\d+{MARK}"')


class Snapshot(NamedTuple):
    ops: list[Operation]  # the nodes of the page; an op in a scalar body is none
    lines: list[str]
    owners: list[int]  # for each line its node, or -1


class _MarkingPrinter(Printer):
    """Brackets the text of each op. A scalar body counts as part of the op that holds it."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: list[Operation] = []

    def operation(self, op: Operation) -> str:
        if any(x.parent is not None and x.parent.scalar for x in (op, *op.ancestors())):
            return super().operation(op)
        self.ops.append(op)
        return f"\0<{super().operation(op)}\0"


def take_snapshot(module: Module) -> Snapshot:
    printer = _MarkingPrinter()
    text = _BLOB.sub("…", printer.operation(module))
    lines = [f"{alias} = {value}" for value, alias in printer.aliases.items()]
    owners, around, started = [-1] * len(lines), [], 0
    for line in text.split("\n"):
        edges = _EDGE.findall(line)
        if "<" in edges:
            around.append(started)
            started += 1
        owners.append(around[-1])
        del around[len(around) - edges.count("") :]
        lines.append(shortened(_EDGE.sub("", line)))
    return Snapshot(printer.ops, lines, owners)


def shortened(line: str) -> str:
    """Cuts the middle out of a long line. The end stays, since an op's types come last."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} … {line[-half:]}"
