"""Regions of several blocks, and which of those dominate which.

A `Region` is one block. Where a text has more, the region ends with a `Blocks` op, which holds them
as its own regions. Code that walks, copies or erases ops therefore needs no case for them.
"""

from __future__ import annotations

from collections.abc import Sequence

from conversion.ir.core import Operation, Region, Value
from conversion.ir.declarations import regions

SUCCESSORS = "<successors>"
"""An attribute of a branch: the positions of the blocks to which it may go."""

Graph = Sequence[Sequence[int]]
"""The successors of each block. Block 0 is the entry."""


class Blocks(Operation):
    """Holds the blocks of a region that has several.

    It has no text of its own, and its first block holds just the terminator of the entry. A block
    comes after those that dominate it, so a value is still defined before it is used.
    """

    name = "builtin.blocks"
    blocks = regions()
    result_count = 0
    is_terminator = True

    @property
    def graph(self) -> Graph:
        return [successors_of(block.terminator) for block in self.blocks]

    def verify(self) -> None:
        for block in self.blocks:
            if block.last is None:
                raise self.error("has an empty block, which needs a terminator")
            if not all(0 < target < len(self.blocks) for target in successors_of(block.last)):
                raise block.last.error("must branch to a block of its region, and not to the entry")
        flow = Dominance(self.graph)
        homes = {x: i for i, block in enumerate(self.blocks) for x in defined_in(block)}
        for position in flow.order:
            for op in self.blocks[position].skim():
                if not all(flow.dominates(homes.get(x, 0), position) for x in op.operands):
                    raise op.error("reads a value that is not defined on every path to it")


def successors_of(op: Operation) -> Sequence[int]:
    found: Sequence[int] = op.attributes.get(SUCCESSORS, ())
    return found


def defined_in(block: Region) -> list[Value]:
    return [*block.args, *(result for op in block for result in op.results)]


def exits_of(region: Region) -> list[Operation]:
    """The terminators that leave a region."""
    end = region.terminator
    ends = [block.terminator for block in end.blocks] if isinstance(end, Blocks) else [end]
    return [op for op in ends if not successors_of(op)]


class Dominance:
    """The dominator tree of the reachable blocks, by the method of Cooper, Harvey and Kennedy."""

    def __init__(self, graph: Graph) -> None:
        self.order = _postorder(graph)[::-1]
        self.rank = {block: position for position, block in enumerate(self.order)}
        self.predecessors: dict[int, list[int]] = {block: [] for block in self.order}
        for block in self.order:
            for target in dict.fromkeys(graph[block]):
                self.predecessors[target].append(block)
        self.parent = {0: 0}  # the nearest dominator
        while self._improve_parents():
            pass
        children: list[list[int]] = [[] for _ in graph]
        for block in self.order[1:]:
            children[self.parent[block]].append(block)
        self._spans: dict[int, range] = {}  # in postorder, a block's subtree lies just before it
        for place, block in enumerate(_postorder(children)):
            first = min((self._spans[child].start for child in children[block]), default=place)
            self._spans[block] = range(first, place + 1)

    def dominates(self, first: int, second: int) -> bool:
        return self._spans[second][-1] in self._spans.get(first, ())

    def _improve_parents(self) -> bool:
        earlier = dict(self.parent)
        for block in self.order[1:]:
            common, *others = (x for x in reversed(self.predecessors[block]) if x in self.parent)
            for other in others:
                while common != other:
                    if self.rank[common] > self.rank[other]:
                        common = self.parent[common]
                    else:
                        other = self.parent[other]
            self.parent[block] = common
        return self.parent != earlier


def _postorder(graph: Graph) -> list[int]:
    order, seen, path = [], {0}, [(0, reversed(graph[0]))]
    while path:
        target = next((x for x in path[-1][1] if x not in seen), None)
        if target is None:
            order.append(path.pop()[0])
        else:
            seen.add(target)
            path.append((target, reversed(graph[target])))
    return order
