"""Bufferizes functions, loops and branches. A buffer that enters or leaves a region changes owner.

If a region yields the very buffer that it was given, that buffer is not passed at all.
"""

from collections import Counter
from collections.abc import Container, Sequence

from conversion.dialects import scf
from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.ir import Operation, Region, Value
from conversion.transforms.bufferize.scope import (
    Buffer,
    Constants,
    Scope,
    View,
    buffer_rules,
    buffer_type,
    is_tensor,
)
from typeconv import FunctionType, Type


class _Body:
    """A region on memrefs, built up to its terminator."""

    def __init__(self, scope: Scope, writable: Container[int] | None = None) -> None:
        """Rebuilds the scope's region.

        It owns its arguments, unless it is a function's body: that only borrows them, and may write
        those in `writable`.
        """
        self._scope, source = scope, scope.source
        self.region = Region(map(buffer_type, source.arg_types))
        self._lent: set[Buffer] = set()
        for position, (old, new) in enumerate(zip(source.args, self.region.args, strict=True)):
            if not is_tensor(old):
                scope.scalars[old] = new
            elif writable is None:
                scope.bind(old, scope.adopt(new))
            else:
                view = View(new, Buffer(new))
                if position in writable:
                    scope.allow_writing(view.buffer)
                    self._lent.add(view.buffer)
                scope.bind(old, view)
        with scope.b.inside(self.region):
            scope.run()
            self.yielded = [scope.view(x) if is_tensor(x) else None for x in source.yielded]

    def memory_at(self, position: int) -> Value | None:
        view = self.yielded[position]
        return view and view.memory

    def finish(self, omitted: Sequence[int] = ()) -> Region:
        """Yields all but the `omitted` values, whose memory stays where it is."""
        scope, end = self._scope, self._scope.source.terminator
        with scope.b.inside(self.region):
            scope.b.location = end.location
            for view in (self.yielded[position] for position in omitted):
                if view and scope.owns(view):
                    scope.give(view, view.memory.type)
            left_out = set(omitted)
            values = [
                self._hand_out(view, value.type) if view else scope.scalar(value)
                for position, (value, view) in enumerate(
                    zip(end.operands, self.yielded, strict=True)
                )
                if position not in left_out
            ]
            scope.advance()
            scope.b.create(type(end), values, (), end.attributes)
        return self.region

    def _hand_out(self, view: View, type: Type) -> Value:
        """The memory to yield for a view.

        A writable argument goes back to the caller without a copy, for one result.
        """
        if not (view.is_whole and view.buffer in self._lent):
            return self._scope.give(view, type)
        self._lent.remove(view.buffer)
        return self._scope.b.cast(view.memory, buffer_type(type))


def bufferize_function(function: Func, constants: Constants, writable: Container[int]) -> None:
    sides = (
        tuple(map(buffer_type, types)) for types in (function.type.inputs, function.type.results)
    )
    function.set_attribute("function_type", FunctionType(*sides))
    if not function.is_declaration:
        b = Builder()
        body = _Body(Scope(function.body, b, constants), writable).finish()
        for op in reversed(list(b.region)):  # the constants, which gather outermost
            op.detach()
            body.insert(op, body.first)
        function.set_regions([body])


def _bind_results(scope: Scope, op: Operation, new: Operation, kept: dict[int, View]) -> None:
    """Binds an op's results to those of `new`, or to the views in `kept`, which `new` omits."""
    given = iter(new.results)
    for position, result in enumerate(op.results):
        if is_tensor(result):
            scope.bind(result, kept.get(position) or scope.adopt(next(given)))
        else:
            scope.scalars[result] = next(given)


def _rebuilt(
    scope: Scope, op: Operation, operands: list[Value], regions: list[Region], kept: dict[int, View]
) -> None:
    types = [buffer_type(type) for i, type in enumerate(op.result_types) if i not in kept]
    _bind_results(
        scope, op, scope.b.create(type(op), operands, types, op.attributes, regions), kept
    )


@buffer_rules.rule(Call)
def call(op: Call, scope: Scope) -> None:
    def contiguous(value: Value) -> Value:
        view = scope.view(value)
        return (view if view.is_whole else scope.copy(view.memory)).memory

    operands = [contiguous(x) if is_tensor(x) else scope.scalar(x) for x in op.operands]
    _rebuilt(scope, op, operands, [], {})


@buffer_rules.rule(scf.If)
def branch(op: scf.If, scope: Scope) -> None:
    if not op.results:
        return scope.rebuild(op)
    bodies = []
    for region in op.regions:
        inner = Scope(region, scope.b, scope)
        inner.borrow(scope)
        bodies.append(_Body(inner))
    then, otherwise = bodies
    kept = {
        position: view
        for position, view in enumerate(then.yielded)
        if view and view.memory is otherwise.memory_at(position)
    }
    regions = [body.finish(list(kept)) for body in bodies]
    return _rebuilt(scope, op, [scope.scalar(op.condition)], regions, kept)


@buffer_rules.rule(scf.For, scf.While)
def loop(op: scf.For | scf.While, scope: Scope) -> None:
    """Bufferizes a loop.

    Carried values come last, both in each region's arguments and in what it yields.
    """
    initials, count = op.initials, len(op.initials)
    bodies = [_Body(Scope(region, scope.b, scope)) for region in op.regions]
    captured = (value for region in op.regions for value in region.captures())
    busy = Counter(scope.buffers_of([*captured, *initials]))  # of initials not yet handled
    operands = [scope.scalar(x) for x in op.operands[: len(op.operands) - count]]
    kept: dict[int, View] = {}
    for position, initial in enumerate(initials):
        if not is_tensor(initial):
            operands.append(scope.scalar(initial))
            continue
        for buffer in (own := scope.buffers_of([initial])):
            busy[buffer] -= 1
        view = scope.writable(initial, [buffer for buffer in own if busy[buffer]])
        last = position - count
        stays = len(op.results) == count and all(
            body.memory_at(last) is body.region.args[last] for body in bodies
        )
        if stays:
            kept[position] = view if view.is_whole else scope.copy(view.memory)
        else:
            operands.append(scope.give(view, initial.type))

    regions = [body.finish([len(body.yielded) - count + i for i in kept]) for body in bodies]
    for region in regions:
        staying = {region.args[position - count]: view for position, view in kept.items()}
        for argument, view in staying.items():
            argument.replace_with(view.memory)
        region.args = [argument for argument in region.args if argument not in staying]
    _rebuilt(scope, op, operands, regions, kept)
