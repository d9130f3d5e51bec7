"""Runs the ops of a region, each by the function that is registered for its class."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.evaluator.values import (
    Buffer,
    Container,
    Tensor,
    Undefined,
    from_held,
    to_held,
)
from conversion.ir import ExecutionError, Operation, Region, Value
from conversion.runtime.arrays import Array
from conversion.runtime.routines import Routines
from typeconv import MemRefType, ShapedType, Type

Function = TypeVar("Function", bound=Callable[..., Any])
Op = TypeVar("Op", bound=Operation)
T = TypeVar("T")

_MEANINGS: dict[type[Operation], Callable[..., Any]] = {}


def evaluates(*kinds: type[Operation]) -> Callable[[Function], Function]:
    """Registers the function that evaluates some classes of op.

    It gets the frame, the op and its operands' values. It gives the op's one result or, for an op
    that may have several, a list.
    """

    def register(function: Function) -> Function:
        _MEANINGS.update(dict.fromkeys(kinds, function))
        return function

    return register


@cache
def _meaning(kind: type[Operation]) -> Callable[..., Any] | None:
    return next((_MEANINGS[base] for base in kind.__mro__ if base in _MEANINGS), None)


class Frame:
    """The values of one function call.

    In a vectorised body, a scalar is an array with a lane for each loop point.
    """

    def __init__(
        self, symbols: dict[str, Operation], globals: dict[str, Buffer], routines: Routines
    ) -> None:
        self.symbols, self.globals, self.routines = symbols, globals, routines
        self.values: dict[Value, Any] = {}
        self.counters: Sequence[Any] = ()  # of the innermost structured op
        self._analyses: dict[Hashable, Any] = {}

    def once(self, analyse: Callable[[Op], T], op: Op) -> T:
        """`analyse(op)`, which is not repeated for an op in a loop."""
        if (analyse, op) not in self._analyses:
            self._analyses[analyse, op] = analyse(op)
        found: T = self._analyses[analyse, op]
        return found

    def call(self, function: Func, arguments: Sequence[Any]) -> list[Any]:
        if function.is_declaration:
            raise ExecutionError(f"@{function.symbol} has no body to run", function.location)
        callee = Frame(self.symbols, self.globals, self.routines)
        callee._analyses = self._analyses
        return callee.run(function.body, arguments)

    def run(self, region: Region, arguments: Iterable[Any] = ()) -> list[Any]:
        """Gives what the region yields."""
        self.values.update(zip(region.args, arguments, strict=True))
        self.run_ops(region)
        return self.get(region.yielded)

    def get(self, values: Iterable[Value]) -> list[Any]:
        return [self.values[value] for value in values]

    def run_ops(self, ops: Iterable[Operation]) -> None:
        values = self.values
        for op in ops:
            if op.is_terminator:
                return
            meaning = _meaning(type(op))
            if meaning is None:
                raise ExecutionError(f"the numpy engine cannot run '{op.name}'", op.location)
            try:
                outcome = meaning(self, op, *[values[value] for value in op.operands])
            except Undefined as undefined:
                if op.location is None and op.parent is not None and op.parent.scalar:
                    raise  # a shared body has no location; the op that runs it does
                raise ExecutionError(f"'{op.name}' {undefined}", op.location) from None
            except MemoryError:
                raise ExecutionError(f"'{op.name}' runs out of memory", op.location) from None
            if op.result_count == 1:
                values[op.results[0]] = outcome
            elif op.results:
                values.update(zip(op.results, outcome, strict=True))


class Evaluator:
    def __init__(self, module: Module, function: Func, routines: Routines) -> None:
        self._symbols, self._function, self._routines = module.symbols(), function, routines

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        function = self._function
        with np.errstate(all="ignore"):
            results = Frame(self._symbols, {}, self._routines).call(
                function, list(map(_enter, arguments, function.type.inputs))
            )
            try:
                return list(map(_leave, results, function.type.results))
            except Undefined as undefined:
                raise ExecutionError(
                    f"'func.return' {undefined}", function.body.terminator.location
                ) from None


def _enter(array: Array, type: Type) -> Any:
    held = to_held(array, type.element)
    if isinstance(type, ShapedType):
        return Buffer(held) if isinstance(type, MemRefType) else Tensor(held)
    return held[()]


def _leave(value: Any, type: Type) -> Array:
    return from_held(
        value.read() if isinstance(value, Container) else np.asarray(value), type.element
    )
