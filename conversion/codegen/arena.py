"""Assigns memory at compile time to each buffer whose size and lifetime are known."""

from bisect import bisect, insort
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from conversion.codegen.signature import whole_of
from conversion.dialects import memref
from conversion.dialects.func import Func
from conversion.ir import Operation, Value
from typeconv import ComplexType

ALIGNMENT = 64

_SMALLEST_PLACED_IN_RESULT = 1 << 16
_MOST_RESULTS_TRIED = 256
_MOST_PACKED_BY_SIZE = 256
"""These two limits keep the time of planning linear in the number of buffers."""


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def byte_count(value: Value) -> int:
    return value.type.size * value.type.element_bytes


def allocation_of(value: Value) -> memref.Alloc | None:
    """The `memref.alloc` of a value that covers a whole buffer of static size, or else None."""
    op = whole_of(value).producer
    return op if isinstance(op, memref.Alloc) and op.result.type.is_static else None


class Place(NamedTuple):
    result: int | None  # the result whose memory holds it, or None for the arena
    offset: int


class _Lifetime(NamedTuple):
    allocation: Operation
    size: int
    start: int
    end: int


class Arena:
    """One block of scratch memory, in which buffers that are never live together share space.

    A result's memory serves too, until the result is written.
    """

    def __init__(self, function: Func) -> None:
        times = {op: time for time, op in enumerate(function.body.walk())}
        lives = {
            allocation: _Lifetime(
                allocation, aligned(byte_count(allocation.result)), times[allocation], time
            )
            for op, time in times.items()
            if isinstance(op, memref.Dealloc)
            and (allocation := allocation_of(op.buffer))
            and allocation.parent is op.parent
        }
        self.places: dict[Operation, Place] = {}
        for position, value in enumerate(function.body.yielded):
            if value.type.is_static and (op := allocation_of(value)) and op not in lives:
                self.places.setdefault(op, Place(position, 0))
        self.in_results = {place.result for place in self.places.values()}
        self._place_in_results(list(lives.values()), times)
        rest = [life for life in lives.values() if life.allocation not in self.places]
        plans = [_packed_in_order, _packed_by_size][: 1 + (len(rest) <= _MOST_PACKED_BY_SIZE)]
        self.size, offsets = min((plan(rest) for plan in plans), key=lambda packed: packed[0])
        self.places |= {op: Place(None, offset) for op, offset in offsets.items()}

    def _place_in_results(self, lives: Sequence[_Lifetime], times: dict[Operation, int]) -> None:
        """Places large temporaries in the memory of results that are not yet written.

        Each takes the result that is written soonest after it dies, among those that have room.
        """
        results = sorted(
            (times[op], place.result, _alignment(op), _Space(byte_count(op.result)))
            for op, place in self.places.items()
            if byte_count(op.result) >= _SMALLEST_PLACED_IN_RESULT
        )
        homes: dict[Operation, _Space] = {}
        for life, is_start in _events([x for x in lives if x.size >= _SMALLEST_PLACED_IN_RESULT]):
            if is_start:
                first = bisect(results, life.end, key=lambda result: result[0])
                for _, position, alignment, space in results[first : first + _MOST_RESULTS_TRIED]:
                    is_aligned = alignment >= _alignment(life.allocation)
                    if is_aligned and (offset := space.take(life.size)) is not None:
                        self.places[life.allocation] = Place(position, offset)
                        homes[life.allocation] = space
                        break
            elif life.allocation in homes:
                homes[life.allocation].give_back(self.places[life.allocation].offset, life.size)


def _alignment(allocation: Operation) -> int:
    """The alignment that a caller's buffer is sure to have: that of an element, or of its parts."""
    element = allocation.result.type.element
    return element.element_bytes // (1 + isinstance(element, ComplexType))


def _events(lives: Sequence[_Lifetime]) -> list[tuple[_Lifetime, bool]]:
    """The start and the end of each lifetime, in the order of time."""
    events = ((life, is_start) for life in lives for is_start in (True, False))
    return sorted(events, key=lambda event: event[0].start if event[1] else event[0].end)


def _packed_in_order(lives: Sequence[_Lifetime]) -> tuple[int, dict[Operation, int]]:
    """Places buffers in the order of allocation. Gives the total size, and the offset of each."""
    space, size, offsets = _Space(inf), 0, dict[Operation, int]()
    for life, is_start in _events(lives):
        if is_start:
            offsets[life.allocation] = space.take(life.size) or 0
            size = max(size, space.end)
        else:
            space.give_back(offsets[life.allocation], life.size)
    return size, offsets


def _packed_by_size(lives: Sequence[_Lifetime]) -> tuple[int, dict[Operation, int]]:
    """Places the largest buffers first, each at the lowest offset that fits.

    That usually leaves fewer holes.
    """
    placed: list[tuple[int, int, _Lifetime]] = []
    for life in sorted(lives, key=lambda x: -x.size):
        offset = 0
        for start, stop, other in placed:
            if other.start < life.end and life.start < other.end:
                if offset + life.size <= start:
                    break
                offset = max(offset, stop)
        insort(placed, (offset, offset + life.size, life), key=lambda entry: entry[0])
    size = max((stop for _, stop, _ in placed), default=0)
    return size, {life.allocation: start for start, _, life in placed}


class _Space:
    def __init__(self, capacity: float) -> None:
        self._capacity = capacity
        self._gaps: list[tuple[int, int]] = []  # between the live buffers, in order
        self.end = 0  # of the last live buffer

    def take(self, size: int) -> int | None:
        """Allocates in the smallest gap that fits, or else at the end.

        Gives None if neither has room.
        """
        fitting = [
            (stop - start, i) for i, (start, stop) in enumerate(self._gaps) if stop - start >= size
        ]
        if not fitting:
            if self.end + size > self._capacity:
                return None
            self.end += size
            return self.end - size
        _, place = min(fitting)
        start, stop = self._gaps[place]
        self._gaps[place : place + 1] = [(start + size, stop)] * (start + size < stop)
        return start

    def give_back(self, start: int, size: int) -> None:
        if not size:
            return
        gaps, stop = self._gaps, start + size
        place = bisect(gaps, (start, stop))
        if place < len(gaps) and gaps[place][0] == stop:
            _, stop = gaps.pop(place)
        if place and gaps[place - 1][1] == start:
            start, _ = gaps.pop(place := place - 1)
        if stop == self.end:
            self.end = start
        else:
            gaps.insert(place, (start, stop))
