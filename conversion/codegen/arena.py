"""Gives buffers their places before the program runs, wherever size and lifetime are known."""

from bisect import insort

from conversion.dialects import memref
from conversion.dialects.func import Func
from conversion.interfaces import shaped
from conversion.ir import Operation, Value

ALIGNMENT = 64


def byte_count(value: Value) -> int:
    return value.type.size * value.type.element_bytes


def allocation_of(value: Value) -> memref.Alloc | None:
    """The op that made the memory, if the value is all of it and its size is static."""
    while isinstance(value.producer, shaped.Reshape | memref.Cast):
        value = value.producer.source
    op = value.producer
    return op if isinstance(op, memref.Alloc) and value.type.is_static else None


class Arena:
    """One block of scratch memory, in which buffers that are never live together share space."""

    def __init__(self, function: Func) -> None:
        self.size = 0
        self.offsets: dict[Operation, int] = {}
        ops = function.body.walk()
        freed = {
            op: allocation
            for op in ops
            if isinstance(op, memref.Dealloc)
            and (allocation := allocation_of(op.buffer))
            and allocation.parent is op.parent
        }
        planned = set(freed.values())
        live: list[tuple[int, int]] = []
        spans: dict[Operation, tuple[int, int]] = {}
        for op in ops:
            if op in planned:
                spans[op] = _best_gap(live, -(-byte_count(op.result) // ALIGNMENT) * ALIGNMENT)
                self.offsets[op], self.size = spans[op][0], max(self.size, spans[op][1])
                insort(live, spans[op])
            elif op in freed and freed[op] in spans:
                live.remove(spans.pop(freed[op]))


def _best_gap(live: list[tuple[int, int]], size: int) -> tuple[int, int]:
    gaps, end = [], 0
    for start, stop in live:
        if start - end >= size:
            gaps.append((start - end, end))
        end = max(end, stop)
    start = min(gaps)[1] if gaps else end
    return start, start + size
