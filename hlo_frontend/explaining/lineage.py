"""Which ops of one snapshot each op of the next comes from.

An op is itself again, or a new op has the location of the one that it replaces. An op that is gone
without a trace was taken into its users, if the pass fused, or else merged with its twin.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from conversion.dialects.builtin import UnrealizedCast
from conversion.dialects.linalg import Structured
from conversion.interfaces.shaped import Reshape
from conversion.ir import Location, Operation
from hlo_frontend.pages.snapshots import Node, Snapshot

Place = tuple[int, ...]
"""The offset of an op in the module's text, then of each call that it was inlined through."""


class Lineage(NamedTuple):
    parents: list[list[int]]  # for each node of the later snapshot
    fused: dict[int, int]  # later nodes, and how many linalg ops each is made of
    new_casts: list[int]  # later nodes
    cancelled_casts: list[int]  # earlier nodes


def place_of(location: Location | None) -> Place:
    offsets = []
    while location is not None:
        offsets.append(location.offset)
        location = location.caller
    return tuple(offsets)


def trace_lineage(before: Snapshot, after: Snapshot, fused_away: Collection[Place]) -> Lineage:
    """`fused_away` has the producers that the pass moved into a consumer."""
    return _Tracer(before, after, fused_away).lineage()


def _before_reshapes(op: Operation | None) -> Operation | None:
    while isinstance(op, Reshape):
        op = op.source.producer
    return op


class _Tracer:
    def __init__(self, before: Snapshot, after: Snapshot, fused_away: Collection[Place]) -> None:
        self._before, self._after, self._fused_away = before.nodes, after.nodes, fused_away
        self._old = {node.op: number for number, node in enumerate(before.nodes)}
        self._new = {node.op: number for number, node in enumerate(after.nodes)}
        self._gone: dict[Place, list[int]] = defaultdict(list)
        self._staying: dict[Place, list[int]] = {}
        for number, node in enumerate(before.nodes):
            if node.op in self._new:
                self._staying.setdefault(place_of(node.location), [number])
            else:
                self._gone[place_of(node.location)].append(number)

    def lineage(self) -> Lineage:
        old, new = self._old, self._new
        parents, fused = [self._predecessors(node) for node in self._after], {}
        if self._fused_away:
            for number, node in enumerate(self._after):
                if isinstance(node.op, Structured):
                    parents[number] += list(self._taken_in(node, parents[number]))
                    members = {self._before[parent].op for parent in parents[number]}
                    if (count := sum(isinstance(op, Structured) for op in members)) > 1:
                        fused[number] = count
        else:
            for twin, heir in self._twins():
                parents[new[heir]].append(old[twin])
        return Lineage(
            [list(dict.fromkeys(numbers)) for numbers in parents],
            fused,
            [n for op, n in new.items() if isinstance(op, UnrealizedCast) and op not in old],
            [n for op, n in old.items() if isinstance(op, UnrealizedCast) and op not in new],
        )

    def _predecessors(self, node: Node) -> list[int]:
        if node.op in self._old:
            return [self._old[node.op]]
        place = place_of(node.location)
        if place and (found := self._gone.get(place) or self._staying.get(place)):
            alike = [number for number in found if type(self._before[number].op) is type(node.op)]
            return alike or list(found)
        # It was inlined: it comes from an op of a function, and from each call on the way there.
        return [number for offset in place for number in self._gone.get((offset,), ())]

    def _twins(self) -> Iterator[tuple[Operation, Operation]]:
        """Where an operand now comes from an older op of the same kind, the two were merged."""
        heirs = {op: op for op in self._old if op in self._new}
        for node in reversed(self._before):
            heir = heirs.get(node.op)
            producers = self._after[self._new[heir]].producers if heir is not None else ()
            for was, now in zip(node.producers, producers, strict=False):
                if was and now in self._old and was not in heirs and type(was) is type(now):
                    assert now is not None
                    heirs[was] = now
                    yield was, now

    def _taken_in(self, node: Node, predecessors: list[int]) -> Iterator[int]:
        """What lay between a linalg op and the ops that it reads now."""
        pending = [op for number in predecessors for op in self._before[number].producers]
        seen = set(node.producers)
        read = map(_before_reshapes, node.producers)
        still_read = {place_of(op.location) for op in read if isinstance(op, Structured)}
        while pending:
            op = pending.pop()
            if op is None or op in seen:
                continue
            seen.add(op)
            earlier = self._before[self._old[op]]
            place = place_of(earlier.location)
            is_member = isinstance(op, Structured) and (
                op not in self._new or place in self._fused_away
            )
            is_crossed = isinstance(op, Reshape) and op not in self._new
            if (is_member and place not in still_read) or is_crossed or op.name == "arith.constant":
                yield self._old[op]
                pending += earlier.producers
