"""Turns blocks and branches into `scf.if` and `scf.while`. No op is copied.

The blocks are placed one by one, each after all that lead forward to it. In between, a *flow* says
where control may go next: for each such block, a condition and the arguments. A block is put under
an `scf.if` on its condition, unless it is the only one left.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from conversion.dialects import branches, func, scf, tensor
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import Error, Operation, Region, Value
from conversion.ir.blocks import Blocks, Dominance, defined_in
from conversion.rewrite.passes import register_pass
from typeconv import DYNAMIC, I1, ComplexType, FloatType, IntegerType, TensorType, Type

Filler = Callable[[Builder, Type], Value | None]
"""Makes any value of a type, for a path on which nothing reads it."""

_EXIT = -1
_DEEPEST_NEST = 16  # past it, blocks follow one another, so that long chains fit MAX_NESTING


class _Edge(NamedTuple):
    condition: Value | None  # None if it is the only edge
    arguments: Sequence[Value]


_Flow = dict[int, _Edge]
_Filter = Callable[[int], bool]


@register_pass("lift-cf-to-scf")
def lift_cf_to_scf(module: Module) -> None:
    """Raises branches to `scf`, and inlines `scf.execute_region`. Irreducible flow is refused."""
    lift_branches(module, plain_filler)


def lift_branches(module: Module, filler: Filler) -> None:
    for op in reversed(module.skim()):
        if isinstance(op, func.Func | scf.ExecuteRegion) and isinstance(op.body.last, Blocks):
            end = func.Return if isinstance(op, func.Func) else scf.Yield
            _Lifter(op.body.last, filler).lift(end)
        if isinstance(op, scf.ExecuteRegion):
            _move(op.body.body(), Builder.ahead_of(op))
            op.replace_with(list(op.body.yielded))


def plain_filler(b: Builder, type: Type) -> Value | None:
    if isinstance(type, TensorType):
        return b.emit(tensor.Empty, [b.index(0) for size in type.shape if size == DYNAMIC], type)
    is_number = isinstance(type, IntegerType | FloatType | ComplexType)
    return b.constant(0, type).value if is_number else None


def _move(ops: Iterable[Operation], b: Builder) -> None:
    for op in ops:
        op.detach()
        b.insert(op)


def _escaping(region: Region, values: Iterable[Value]) -> list[Value]:
    """Those of the values that an op outside the region reads."""
    inside = set(region.skim())
    return [x for x in values if any(user not in inside for user, _ in x.uses)]


def _redirect(old: Sequence[Value], new: Sequence[Value], *spared: Region) -> None:
    inside = {op for region in spared for op in region.skim()} if old else set()
    for value, replacement in zip(old, new, strict=True):
        for user, position in [use for use in value.uses if use[0] not in inside]:
            user.set_operand(position, replacement)


def _flattened(flow: _Flow) -> list[Value]:
    return [x for edge in flow.values() for x in (edge.condition, *edge.arguments) if x]


def _reading(flow: _Flow, values: Iterable[Value]) -> _Flow:
    """The same edges with other values, which come in the order of `_flattened`."""
    rest = iter(values)
    return {
        target: _Edge(edge.condition and next(rest), [next(rest) for _ in edge.arguments])
        for target, edge in flow.items()
    }


class _Lifter:
    def __init__(self, owner: Blocks, filler: Filler) -> None:
        self.owner, self.blocks, self.filler = owner, owner.blocks, filler
        self.graph = owner.graph
        self.tree = Dominance(self.graph)
        self.loops = self._find_loops()
        self.b = Builder.ahead_of(owner)

    def lift(self, end: type[Operation]) -> None:
        if all(self.graph[block] for block in self.tree.order):
            raise Error("no path through these blocks ever returns", self.owner.location)
        for position, block in enumerate(self.blocks):
            if position not in self.tree.rank:
                for op in block:
                    op.erase()
        flow = self._run({0: _Edge(None, [])}, lambda block: True, 0)
        self.b.create(end, flow[_EXIT].arguments)
        self.owner.erase()

    def _find_loops(self) -> dict[int, set[int]]:
        """The blocks of each loop, keyed by its header."""
        loops: dict[int, set[int]] = {}
        for block in self.tree.order:
            for header in self.graph[block]:
                if self.tree.rank[header] > self.tree.rank[block]:
                    continue
                if not self.tree.dominates(header, block):
                    problem = (
                        "closes a loop with several entries: irreducible flow is not supported"
                    )
                    raise self.blocks[block].terminator.error(problem)
                members, pending = loops.setdefault(header, {header}), [block]
                while pending:
                    if (member := pending.pop()) not in members:
                        members.add(member)
                        pending += self.tree.predecessors[member]
        return loops

    def _run(self, flow: _Flow, allowed: _Filter, depth: int) -> _Flow:
        """Places all the allowed blocks to which the flow leads."""
        while ready := [target for target in flow if target != _EXIT and allowed(target)]:
            target = min(ready, key=self.tree.rank.__getitem__)
            if len(flow) == 1:
                flow = self._enter(target, flow[target].arguments, depth)
            else:
                flow = self._choose(target, flow, allowed, depth)
        return flow

    def _enter(self, block: int, arguments: Sequence[Value], depth: int) -> _Flow:
        if block in self.loops:
            return self._loop(block, arguments, depth + 1)
        return self._place(block, arguments)

    def _place(self, position: int, arguments: Sequence[Value]) -> _Flow:
        block = self.blocks[position]
        for argument, value in zip(block.args, arguments, strict=True):
            argument.replace_with(value)
        _move(block.body(), self.b)
        end = block.terminator
        self.b.location = end.location
        flow = self._edges(end)
        end.erase()
        return flow

    def _edges(self, end: Operation) -> _Flow:
        if not isinstance(end, branches.AnyBranch):
            if not end.is_terminator:
                raise end.error("ends a block, but is neither a known branch nor a return")
            return {_EXIT: _Edge(None, list(end.operands))}
        b = self.b
        conditions = [b.constant(True, I1)]
        if isinstance(end, branches.ConditionalBranch):
            conditions = [b.scalar(end.condition), ~b.scalar(end.condition)]
        elif isinstance(end, branches.Switch):
            for case in end.cases:
                conditions.append(conditions[0] & b.scalar(end.flag).eq(case))
                conditions[0] ^= conditions[-1]
        flow: _Flow = {}
        for target, taken, values in zip(end.successors, conditions, end.passed, strict=True):
            if other := flow.get(target):
                values = self._if(taken.value, (Region(), Region()), values, other.arguments)
                taken |= b.scalar(self._flag(other))
            flow[target] = _Edge(taken.value, values)
        return flow

    def _choose(self, target: int, flow: _Flow, allowed: _Filter, depth: int) -> _Flow:
        """Puts `target`, and the blocks that it dominates, under an `scf.if`.

        If just one other block is left, the `else` may take that.
        """
        edge, arms = flow.pop(target), (Region(), Region())
        first = self._arm(arms[0], target, edge, allowed, depth + 1)
        other = next(iter(flow))
        if len(flow) == 1 and other != _EXIT and allowed(other) and self._has_one_way_in(other):
            second = self._arm(arms[1], other, flow.pop(other), allowed, depth + 1)
        else:  # an edge that waits keeps its values, unless the arm leads there too
            second = {x: flow.pop(x) for x in first if x in flow}
        merged = first | second
        is_certain = not flow and len(merged) == 1
        merged = {x: _Edge(None if is_certain else Value(I1), merged[x].arguments) for x in merged}
        escaping = [_escaping(arm, defined_in(arm)) for arm in arms]
        yielded: list[list[Value]] = []
        for arm, own in zip(arms, (first, second), strict=True):
            with self.b.inside(arm):
                values = self._values_for(merged, own)
                for home, defined in zip(arms, escaping, strict=True):
                    values += defined if home is arm else self._fillers(x.type for x in defined)
            yielded.append(values)
        results = self._if(self._flag(edge), arms, *yielded)
        _redirect([*escaping[0], *escaping[1]], results[len(_flattened(merged)) :], *arms)
        return flow | _reading(merged, results)

    def _has_one_way_in(self, block: int) -> bool:
        rank = self.tree.rank
        return sum(rank[x] < rank[block] for x in self.tree.predecessors[block]) == 1

    def _arm(self, arm: Region, head: int, edge: _Edge, allowed: _Filter, depth: int) -> _Flow:
        def belongs(block: int) -> bool:
            return depth < _DEEPEST_NEST and allowed(block) and self.tree.dominates(head, block)

        with self.b.inside(arm):
            flow = self._run(self._enter(head, edge.arguments, depth), belongs, depth)
        return self._part(flow, flow)

    def _loop(self, header: int, initials: Sequence[Value], depth: int) -> _Flow:
        """Builds an `scf.while`.

        If only the header leaves the loop, the other blocks are its `do` region. Otherwise all
        blocks come before the condition.
        """
        members, types = self.loops[header], [x.type for x in initials]

        def inner(block: int) -> bool:
            return block != header and block in members

        tests_first = all(members.issuperset(self.graph[x]) for x in members - {header})
        before = Region(types)
        with self.b.inside(before):
            flow = self._place(header, before.args)
            if not tests_first:
                flow = self._run(flow, inner, depth)
            staying, leaving = self._part(flow, members), self._part(flow, flow.keys() - members)
            goes_on = self.b.constant(not leaving, I1)
            for target in staying if leaving else ():
                goes_on |= self.b.scalar(self._flag(flow[target]))
            escaping = _escaping(before, defined_in(before))
            passed = list(dict.fromkeys([*escaping, *_flattened(staying), *_flattened(leaving)]))
            self.b.create(scf.Condition, [goes_on.value, *passed])
        after = Region(x.type for x in passed)
        seen = dict(zip(passed, after.args, strict=True))
        _redirect(escaping, after.args[: len(escaping)], before)
        with self.b.inside(after):
            flow = self._run(
                _reading(staying, map(seen.__getitem__, _flattened(staying))), inner, depth
            )
            self.b.create(scf.Yield, flow[header].arguments)
        loop = self.b.create(scf.While, initials, after.arg_types, regions=[before, after])
        _redirect(after.args, loop.results, after)
        seen = dict(zip(passed, loop.results, strict=True))
        return _reading(leaving, map(seen.__getitem__, _flattened(leaving)))

    @staticmethod
    def _part(flow: _Flow, targets: Collection[int]) -> _Flow:
        """The flow once it is known to go to one of `targets`."""
        part = {target: edge for target, edge in flow.items() if target in targets}
        return {x: _Edge(None, part[x].arguments) for x in part} if len(part) == 1 else part

    def _values_for(self, merged: _Flow, own: _Flow) -> list[Value]:
        values: list[Value] = []
        for target, model in merged.items():
            edge = own.get(target)
            if model.condition:
                values.append(self._flag(edge) if edge else self.b.constant(False, I1).value)
            values += edge.arguments if edge else self._fillers(x.type for x in model.arguments)
        return values

    def _if(self, flag: Value, arms: Sequence[Region], *yielded: Sequence[Value]) -> list[Value]:
        for arm, values in zip(arms, yielded, strict=True):
            arm.insert(scf.Yield(values, location=self.b.location))
        return self.b.create(scf.If, [flag], [x.type for x in yielded[0]], regions=arms).results

    def _flag(self, edge: _Edge) -> Value:
        return edge.condition or self.b.constant(True, I1).value

    def _fillers(self, types: Iterable[Type]) -> list[Value]:
        values = []
        for type in types:
            if (value := self.filler(self.b, type)) is None:
                raise self.owner.error(f"cannot pass a {type} that only some of its paths define")
            values.append(value)
        return values
