"""Replaces calls by the bodies of the functions that they call."""

from graphlib import CycleError, TopologicalSorter

from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import Error, Location, Operation, Value
from conversion.rewrite.passes import register_pass

MAX_INLINED_OPS = 5_000_000


@register_pass("inline")
def inline_calls(module: Module) -> None:
    """Inlines every call of a defined function, and removes the private functions.

    An op that names a function in any other way must be rewritten first.
    """
    defined = {
        op.symbol: op for op in module.body if isinstance(op, Func) and not op.is_declaration
    }
    contents = {name: function.body.skim() for name, function in defined.items()}
    calls = {name: _calls_among(ops, defined) for name, ops in contents.items()}
    sizes: dict[str, int] = {}
    for name in _callees_first(calls):
        sizes[name] = len(contents[name]) + sum(sizes[call.callee] for call in calls[name])
        if sizes[name] > MAX_INLINED_OPS:
            message = (
                f"@{name} is past the limit of {MAX_INLINED_OPS:,} ops once its calls are inlined"
            )
            raise Error(message, defined[name].location)

    pending = [
        call for name, function in defined.items() if function.is_public for call in calls[name]
    ]
    while pending:
        call = pending.pop()
        pending += _calls_among(inline_call(call, defined[call.callee]), defined)
    for function in defined.values():
        if not function.is_public:
            function.detach()


def inline_call(call: Operation, function: Func) -> list[Operation]:
    """Gives the ops that take the call's place, nested ones too."""
    assert call.parent is not None
    mapping: dict[Value, Value] = dict(zip(function.body.args, call.operands, strict=True))
    copies = []
    for op in function.body.body():
        copy = op.clone(mapping)
        call.parent.insert(copy, call)
        copies += copy.skim() if copy.stored_regions else [copy]
    for copy in copies:
        if (location := copy.location) is not None:
            copy.location = Location(*location[:3], call.location)
    call.replace_with([mapping[value] for value in function.body.yielded])
    return copies


def _calls_among(ops: list[Operation], defined: dict[str, Func]) -> list[CallLike]:
    return [op for op in ops if isinstance(op, CallLike) and op.callee in defined]


def _callees_first(calls: dict[str, list[CallLike]]) -> list[str]:
    graph = {name: [call.callee for call in made] for name, made in calls.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        callee, caller = error.args[1][:2]
        call = next(call for call in calls[caller] if call.callee == callee)
        raise Error(
            f"@{callee} calls itself, and recursion is not supported", call.location
        ) from None
