"""Gives buffers their places before the program runs, wherever size and lifetime are known."""

from bisect import bisect

from conversion.codegen.signature import whole_of
from conversion.dialects import memref
from conversion.dialects.func import Func
from conversion.ir import Operation, Value

ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def byte_count(value: Value) -> int:
    return value.type.size * value.type.element_bytes


def allocation_of(value: Value) -> memref.Alloc | None:
    """The op that made the memory, if the value is all of it and its size is static."""
    op = whole_of(value).producer
    return op if isinstance(op, memref.Alloc) and op.result.type.is_static else None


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
        self._gaps: list[tuple[int, int]] = []  # between the live buffers, in order
        self._end = 0  # of the last live buffer
        for op in ops:
            if op in planned:
                self.offsets[op] = self._take(aligned(byte_count(op.result)))
                self.size = max(self.size, self._end)
            elif op in freed and freed[op] in planned:
                planned.remove(allocation := freed[op])
                self._give_back(self.offsets[allocation], aligned(byte_count(allocation.result)))

    def _take(self, size: int) -> int:
        """The start of the smallest gap that is large enough, or else the end."""
        fitting = [
            (stop - start, i) for i, (start, stop) in enumerate(self._gaps) if stop - start >= size
        ]
        if not fitting:
            self._end += size
            return self._end - size
        _, place = min(fitting)
        start, stop = self._gaps[place]
        self._gaps[place : place + 1] = [(start + size, stop)] * (start + size < stop)
        return start

    def _give_back(self, start: int, size: int) -> None:
        if not size:
            return
        gaps, stop = self._gaps, start + size
        place = bisect(gaps, (start, stop))
        if place < len(gaps) and gaps[place][0] == stop:
            _, stop = gaps.pop(place)
        if place and gaps[place - 1][1] == start:
            start, _ = gaps.pop(place := place - 1)
        if stop == self._end:
            self._end = start
        else:
            gaps.insert(place, (start, stop))
