"""Which ops of one snapshot each op of the next comes from, as the passes have recorded it.

Before a pass, each op gets a marked location of its own. The pass copies and fuses locations as it
always does, so the marks in a location afterwards name the ops that it was made from.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from conversion.diagnostics.location import CallSite, Fused, Location, Merged
from conversion.dialects.builtin import UnrealizedCast
from conversion.dialects.func import CallLike, Func
from conversion.dialects.linalg import Structured
from conversion.ir import Operation
from hlo_frontend.pages.snapshots import Snapshot


class Lineage(NamedTuple):
    parents: list[list[int]]  # for each node of the later snapshot
    fused: dict[int, int]  # later nodes, and how many linalg ops each is made of
    new_casts: list[int]  # later nodes
    cancelled_casts: list[int]  # earlier nodes


class Callee(NamedTuple):
    nodes: list[int]
    calls: list[int]


class Marks:
    """Marks the ops of a snapshot, and finds the marks again after a pass."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._numbers = {op: number for number, op in enumerate(snapshot.ops)}
        self._kinds = list(map(type, snapshot.ops))  # a pass may change an op's class
        self._marked: dict[Location, int] = {}
        for number, node in enumerate(snapshot.ops):
            for op in _with_scalar_bodies(node):
                if location := op.location or _location_around(op):
                    op.location = Fused(location)
                    self._marked[op.location] = number

    def lineage(self, after: Snapshot) -> Lineage:
        parents, fused = list(map(self._parents, after.ops)), {}
        for number, op in enumerate(after.ops):
            if isinstance(op, Structured) and not isinstance(op.location, Merged):
                count = sum(issubclass(self._kinds[x], Structured) for x in parents[number])
                if count > 1:
                    fused[number] = count
        old, new = self._numbers, {op: number for number, op in enumerate(after.ops)}
        return Lineage(
            parents,
            fused,
            [n for op, n in new.items() if isinstance(op, UnrealizedCast) and op not in old],
            [n for op, n in old.items() if isinstance(op, UnrealizedCast) and op not in new],
        )

    def _parents(self, node: Operation) -> list[int]:
        found = dict.fromkeys([self._numbers[node]] if node in self._numbers else [])
        pending, seen = [op.location for op in reversed(_with_scalar_bodies(node))], set()
        while pending:
            if (location := pending.pop()) is None or location in seen:
                continue
            seen.add(location)
            if location in self._marked:
                found[self._marked[location]] = None
            elif isinstance(location, Fused | CallSite):
                pending += reversed(location.parts)
        return list(found)


def callees_in(snapshot: Snapshot) -> list[Callee]:
    """The ops and the calls of each called function.

    Until a function is inlined, its ops belong to the line of each call.
    """
    nodes, calls = defaultdict(list), defaultdict(list)
    for number, node in enumerate(snapshot.ops):
        if function := next(_functions_around(node), None):
            nodes[function.symbol].append(number)
        for op in _with_scalar_bodies(node):
            if isinstance(op, CallLike):
                calls[op.callee].append(number)
    return [Callee(nodes[name], calls[name]) for name in calls if name in nodes]


def _functions_around(op: Operation) -> Iterator[Func]:
    return (outer for outer in (op, *op.ancestors()) if isinstance(outer, Func))


def _location_around(op: Operation) -> Location | None:
    return next((outer.location for outer in op.ancestors() if outer.location), None)


def _with_scalar_bodies(op: Operation) -> list[Operation]:
    """The op and the ops of its scalar bodies, which the page shows as part of it."""
    return op.skim() if op.scalar_regions else [op]
