"""Calls, loops, branches and assertions. In a vectorised body, lanes may take different paths."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from conversion.dialects import cf, func, scf
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.values import Tensor, held_dtype, require_defined
from conversion.ir import ExecutionError, Operation, Region
from conversion.runtime.arrays import Array


@evaluates(func.Call)
def call(frame: Frame, op: func.Call, *arguments: Any) -> list[Any]:
    function = frame.symbols[op.callee]
    assert isinstance(function, func.Func)
    return frame.call(function, arguments)


@evaluates(cf.Assert)
def check(frame: Frame, op: cf.Assert, condition: Any) -> None:
    if not np.all(condition):
        raise ExecutionError(op.message, op.location)


def _hand_over(frame: Frame, op: Operation, first: int) -> list[Any]:
    """Gives a loop's initial values, and lets go of the tensors among them.

    Otherwise an old version of a tensor would keep every later update alive.
    """
    initials = frame.get(op.operands[first:])
    for value, initial in zip(op.operands[first:], initials, strict=True):
        if isinstance(initial, Tensor):
            is_local = (
                value.producer.parent is op.parent
                if value.producer
                else op.parent and value in op.parent.args
            )
            if len(value.uses) == 1 and is_local:
                del frame.values[value]
            else:
                initial.is_exclusive = False
    return initials


@evaluates(scf.For)
def for_loop(frame: Frame, op: scf.For, lower: Any, upper: Any, step: Any, *_: Any) -> list[Any]:
    require_defined(step > 0, "has a step that is not positive")
    counter, carried = lower, _hand_over(frame, op, 3)
    while np.any(running := counter < upper):
        carried = _run_where(frame, running, op.body, [counter, *carried], carried)
        counter = counter + step
    return carried


@evaluates(scf.Parallel)
def parallel(frame: Frame, op: scf.Parallel, *_: Any) -> None:
    for counters in product(*map(range, *map(frame.get, (op.lowers, op.uppers, op.steps)))):
        frame.run(op.body, map(np.int64, counters))


@evaluates(scf.While)
def while_loop(frame: Frame, op: scf.While, *_: Any) -> list[Any]:
    initials = _hand_over(frame, op, 0)
    running, *passed = frame.run(op.before, initials)
    while np.any(running):
        initials = _run_where(frame, running, op.after, passed, initials)
        running, *passed = _run_where(frame, running, op.before, initials, [running, *passed])
    return passed


@evaluates(scf.If)
def if_else(frame: Frame, op: scf.If, condition: Any) -> list[Any]:
    results = [
        None if type.element is not type else np.zeros((), held_dtype(type))
        for type in op.result_types
    ]
    for lanes, branch in ((condition, op.then), (~condition, op.otherwise)):
        if branch.first is not None and np.any(lanes):
            results = _run_where(frame, lanes, branch, [], results)
    return results


def _run_where(
    frame: Frame, lanes: Any, region: Region, arguments: Sequence[Any], others: Sequence[Any]
) -> list[Any]:
    """Runs a region only in the chosen lanes, so that it cannot fail in the rest.

    The other lanes get their results from `others`.
    """
    if np.all(lanes):
        return frame.run(region, arguments)
    captured = region.captures()
    visible = [lanes, *arguments, *others, *frame.get(captured), *frame.counters]
    chosen = np.broadcast_to(
        lanes, np.broadcast_shapes(*(x.shape for x in visible if isinstance(x, np.ndarray)))
    )

    def narrowed(x: Any) -> Any:
        return (
            np.broadcast_to(x, chosen.shape)[chosen] if isinstance(x, np.ndarray) and x.ndim else x
        )

    def merged(new: Array, old: Array) -> Array:
        whole = np.array(np.broadcast_to(old, chosen.shape))
        whole[chosen] = new
        return whole

    inner = Frame(frame.symbols, frame.globals, frame.routines)
    inner.values = {value: narrowed(frame.values[value]) for value in captured}
    inner.counters = list(map(narrowed, frame.counters))
    return list(map(merged, inner.run(region, map(narrowed, arguments)), others))
