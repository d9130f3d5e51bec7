"""Pieces of an HLO program as programs of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, CallLike, Func, Return
from conversion.ir import Operation, Region, Value
from conversion.rewrite.passes import PassManager
from conversion.runtime.arrays import Array
from conversion.transforms.inline import inline_call, plan_inlining
from hlo_frontend.checking.oracle import run_on_xla
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import Branching, If, While
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.normalize.tuples import flatten_tuples_in
from hlo_frontend.sharded.survey import grid_of
from hlo_frontend.source import entry_of
from typeconv import FunctionType, QuantizedType

Known = Mapping[Value, Array]

_ITERATIONS = 16


class Fragment(NamedTuple):
    """Some ops of a module, in order, and the values that count as their results."""

    home: Module
    ops: Sequence[Operation]
    results: Sequence[Value]

    @staticmethod
    def whole(module: Module) -> Fragment:
        """The entry function of a copy that has no calls or tuples."""
        plan_inlining(module)  # for its limits
        home = module.clone()
        if grid_of(home).size > 1:  # a piece of one device's code means nothing by itself
            PassManager(["hlo-normalize", "hlo-merge-devices"]).run(home)
        flatten_tuples_in(home)
        body, symbols = entry_of(home).body, home.symbols()
        pending = body.walk()
        while pending:
            op = pending.pop()
            callee = symbols.get(op.callee) if isinstance(op, Call) else None
            if isinstance(callee, Func) and not callee.is_declaration:
                pending += inline_call(op, callee)
        return Fragment.of(home, body)

    @staticmethod
    def of(home: Module, region: Region) -> Fragment:
        """Constants are left out: whichever piece reads one gets its own copy."""
        ops = [op for op in region.body() if not isinstance(op, Constant)]
        return Fragment(home, ops, region.yielded)

    def part(self, ops: Sequence[Operation]) -> Fragment:
        """Its results are whatever the rest needs of these ops."""
        kept = set(ops)
        needed = {x for op in self.ops if op not in kept for x in reads(op)}.union(self.results)
        return Fragment(self.home, ops, [x for op in ops for x in op.results if x in needed])

    def giving(self, results: Sequence[Value]) -> Fragment:
        """Just the ops on which these values depend."""
        needed, ops = set(results), []
        for op in reversed(self.ops):
            if not needed.isdisjoint(op.results):
                needed.update(reads(op))
                ops.append(op)
        return Fragment(self.home, ops[::-1], results)

    def _outside(self) -> list[Value]:
        defined = {x for op in self.ops for x in op.results}
        read = [*(x for op in self.ops for x in reads(op)), *self.results]
        return [x for x in dict.fromkeys(read) if x not in defined]

    @property
    def arguments(self) -> list[Value]:
        return [x for x in self._outside() if not isinstance(x.producer, Constant)]

    def module(self) -> Module:
        arguments = self.arguments
        body = Region(x.type for x in arguments)
        mapping = dict(zip(arguments, body.args, strict=True))
        constants = [x.producer for x in self._outside() if isinstance(x.producer, Constant)]
        for op in (*constants, *self.ops):
            body.insert(op.clone(mapping))
        body.insert(Return(mapping[x] for x in self.results))
        type = FunctionType(tuple(body.arg_types), tuple(x.type for x in self.results))
        top = Region()
        top.insert(Func((), (), {"sym_name": "main", "function_type": type}, [body]))
        for symbol in _symbols_for(self.home, self.ops):
            top.insert(symbol.clone())
        return Module((), (), self.home.attributes, [top], self.home.location)

    def inputs(self, known: Known) -> list[Array]:
        return [known[x] for x in self.arguments]

    def on_xla(self, known: Known) -> list[Array]:
        return run_on_xla(self.module(), self.inputs(known))

    def traced(self) -> Fragment:
        """Gives every value that it computes."""
        values = (x for op in self.ops for x in op.results)
        plain = [x for x in values if not isinstance(x.type.element, QuantizedType)]
        return self._replace(results=plain)

    def values_on_xla(self, known: Known) -> dict[Value, Array]:
        traced = self.traced()
        return {**known, **dict(zip(traced.results, traced.on_xla(known), strict=True))}


def arguments_of(whole: Fragment, inputs: Sequence[Array]) -> dict[Value, Array]:
    return dict(zip(entry_of(whole.home).body.args, inputs, strict=True))


def reads(op: Operation) -> list[Value]:
    return [*op.operands, *(x for region in op.regions for x in region.captures())]


def runs_inside(home: Module, op: Operation, known: Known) -> Iterator[tuple[Fragment, Known]]:
    """The branch that is taken, or the first turns of a loop, each with the values that it sees."""

    def value_of(x: Value) -> Array:
        return known[x] if x in known else Fragment(home, [], [x]).on_xla(known)[0]

    if isinstance(op, Branching):
        choice = int(value_of(op.selector))
        choice = 1 - choice if isinstance(op, If) else choice
        yield (
            Fragment.of(home, op.branches[choice if 0 <= choice < len(op.branches) else -1]),
            known,
        )
    elif isinstance(op, While):
        condition, body = (Fragment.of(home, region) for region in op.regions)
        state = list(map(value_of, op.initials))
        for _ in range(_ITERATIONS):
            seen = {
                **known,
                **{x: y for r in op.regions for x, y in zip(r.args, state, strict=True)},
            }
            if not condition.on_xla(seen)[0]:
                return
            yield body, seen
            state = body.on_xla(seen)


def _symbols_for(home: Module, ops: Iterable[Operation]) -> list[Operation]:
    """The functions that the ops reach, and every symbol that is not a function."""
    symbols, pending = home.symbols(), [inner for op in ops for inner in op.walk()]
    used = {name for name, op in symbols.items() if not isinstance(op, Func)}
    while pending:
        op = pending.pop()
        names = op.callees if isinstance(op, CustomCall) else ()
        for name in {op.callee} if isinstance(op, CallLike) else symbols.keys() & names:
            pending += symbols[name].walk() if name not in used else ()
            used.add(name)
    return [op for name, op in symbols.items() if name in used]
