"""Replaces calls by the bodies of the functions that they call."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from conversion.diagnostics.location import CallSite
from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import Error, Operation, Region, Value
from conversion.ir.blocks import Blocks
from conversion.ir.unregistered import UnregisteredOp
from conversion.ir.verifier import MAX_NESTING
from conversion.rewrite.passes import register_pass

MAX_INLINED_OPS = 5_000_000
_OUTER_LEVELS = 2  # the bodies of the module and of the function


@register_pass("inline")
def inline_calls(module: Module) -> None:
    """Inlines every call of a defined function, and removes the private functions.

    A function that an unregistered op names stays. Any other op that names a function must be
    rewritten first. A function of several blocks stays too, until `lift-cf-to-scf` has run.
    """
    defined = defined_functions(module)
    inline_all_but(module, {x for x in defined if isinstance(defined[x].body.last, Blocks)})


def inline_all_but(module: Module, spared: Collection[str]) -> None:
    """Inlines every call but those of the `spared` functions, which stay."""
    defined, pending, kept = plan_inlining(module, spared)
    while pending:
        if (call := pending.pop()).callee not in spared:
            pending += calls_among(inline_call(call, defined[call.callee]), defined)
    for name, function in defined.items():
        if name not in kept:
            function.detach()


class Plan(NamedTuple):
    defined: dict[str, Func]
    calls: list[CallLike]  # those in the functions that are kept, and outside any function
    kept: set[str]


def plan_inlining(module: Module, spared: Collection[str] = ()) -> Plan:
    """Finds the calls to inline and the functions to keep.

    Refuses recursion, and a function that would become too large or too deep.
    """
    defined = defined_functions(module)
    contents = {name: function.body.skim() for name, function in defined.items()}
    calls = {name: calls_among(ops, defined) for name, ops in contents.items()}
    order = callees_first(calls)
    sizes: dict[str, int] = {}
    for name in order:
        sizes[name] = len(contents[name]) + sum(sizes[call.callee] for call in calls[name])
        if sizes[name] > MAX_INLINED_OPS:
            message = (
                f"@{name} is past the limit of {MAX_INLINED_OPS:,} ops once its calls are inlined"
            )
            raise Error(message, defined[name].location)
    kept = _staying(module, defined, contents) | set(spared)
    if any(calls.values()):
        _check_nesting(defined, contents, order, kept)
    pending = [call for name in defined if name in kept for call in calls[name]]
    for op in module.body:
        if not isinstance(op, Func | Module | UnregisteredOp):  # such as a global's initializer
            pending += calls_among(op.skim(), defined)
    return Plan(defined, pending, kept)


def _staying(
    module: Module, defined: dict[str, Func], contents: dict[str, list[Operation]]
) -> set[str]:
    names = {name for name, function in defined.items() if function.is_public}
    if len(names) < len(defined):
        outside = [x for op in module.body if not isinstance(op, Func) for x in op.skim()]
        for ops in (outside, *contents.values()):
            names.update(
                x for op in ops if isinstance(op, UnregisteredOp) for x in op.symbols_named
            )
    return names


def _check_nesting(
    defined: dict[str, Func], contents: dict[str, list[Operation]], order: list[str], kept: set[str]
) -> None:
    """Raises if inlining would nest regions past the verifier's limit.

    Later passes recurse into them.
    """
    deepest: dict[str, int] = {}
    for name in order:
        levels: dict[Region | None, int] = {defined[name].body: 0}
        reaches = [0]
        for op in contents[name]:
            if op.stored_regions:
                levels.update(dict.fromkeys(op.stored_regions, levels[op.parent] + 1))
            elif isinstance(op, CallLike):
                reaches.append(levels[op.parent] + deepest.get(op.callee, 0))
        deepest[name] = max(*reaches, *levels.values())
        if name in kept and _OUTER_LEVELS + deepest[name] > MAX_NESTING:
            message = f"has regions nested more than {MAX_NESTING} deep once its calls are inlined"
            raise Error(f"@{name} {message}", defined[name].location)


def inline_call(call: Operation, function: Func) -> list[Operation]:
    """Inlines one call, and gives the ops that take its place, nested ones too."""
    assert call.parent is not None
    mapping: dict[Value, Value] = dict(zip(function.body.args, call.operands, strict=True))
    copies = []
    for op in function.body.body():
        copy = op.clone(mapping)
        call.parent.insert(copy, call)
        copies += copy.skim() if copy.stored_regions else [copy]
    if (caller := call.location) is not None:
        for copy in copies:
            copy.location = CallSite(copy.location, caller) if copy.location else caller
    call.replace_with([mapping[value] for value in function.body.yielded])
    return copies


def defined_functions(module: Module) -> dict[str, Func]:
    return {op.symbol: op for op in module.body if isinstance(op, Func) and not op.is_declaration}


def calls_among(ops: Iterable[Operation], defined: dict[str, Func]) -> list[CallLike]:
    return [op for op in ops if isinstance(op, CallLike) and op.callee in defined]


def callees_first(calls: dict[str, list[CallLike]]) -> list[str]:
    graph = {name: [call.callee for call in made] for name, made in calls.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        callee, caller = error.args[1][:2]
        call = next(call for call in calls[caller] if call.callee == callee)
        raise Error(
            f"@{callee} calls itself, and recursion is not supported", call.location
        ) from None
