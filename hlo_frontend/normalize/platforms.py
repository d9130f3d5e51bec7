"""Drops the branches that a multi-platform JAX module has for other platforms.

Each of its functions takes a position in its own export's list of platforms. An export that calls
another translates the position, so a private function's index is known only from its calls.
"""

from collections import defaultdict

from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import DenseElements, Operation, Value
from conversion.transforms.inline import callees_first, calls_among, defined_functions
from hlo_frontend.dialect.control import Case
from hlo_frontend.dialect.elementwise import Clamp, Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.normalize.signatures import fix_argument
from typeconv import IntegerType


def platform_argument(function: Func) -> int | None:
    """Where the function takes the platform index, if it does."""
    for position, (argument, attributes) in enumerate(
        zip(function.body.args, function.argument_attributes, strict=False)
    ):
        is_marked = ("jax.global_constant", "_platform_index") in attributes.entries
        if is_marked and isinstance(argument.type.element, IntegerType) and not argument.type.rank:
            return position
    return None


def fix_platform_index(function: Func, position: int, index: int) -> None:
    element = function.body.args[position].type.element
    fix_argument(function, position, DenseElements.of([index], element, ()))


def take_platform_branches(module: Module) -> None:
    """Inlines the branches for the chosen platform, since the others may not be lowerable.

    A function whose calls give different indices, or an unknown one, chooses when it runs.
    """
    defined = defined_functions(module)
    calls = {name: calls_among(function.body.skim(), defined) for name, function in defined.items()}
    callers: defaultdict[str, list[CallLike]] = defaultdict(list)
    for name in reversed(callees_first(calls)):
        function = defined[name]
        if not function.is_public and (position := platform_argument(function)) is not None:
            index, *others = {_known(call.operands[position]) for call in callers[name]} or {None}
            if index is not None and not others:
                fix_platform_index(function, position, index)
        _take_known_branches(function)
        if function.is_public or callers[name]:
            for call in calls_among(function.body.skim(), defined):
                callers[call.callee].append(call)


def _take_known_branches(function: Func) -> None:
    for op in function.body.skim():
        if isinstance(op, Case) and op.parent and (index := _known(op.selector)) is not None:
            branch = op.branches[index if 0 <= index < len(op.branches) else -1]
            for inner in branch.body():
                inner.detach()
                op.parent.insert(inner, op)
            op.replace_with(list(branch.yielded))


def _known(value: Value, depth: int = 8) -> int | None:
    """The value of an index, as far as JAX's platform switches compute one."""
    op: Operation | None = value.producer
    element = value.type.element
    if not depth or value.type.rank or not isinstance(element, IntegerType) or element.width == 1:
        return None
    if isinstance(op, Constant):
        return int(op.value.scalar().value.real)
    if not isinstance(op, Clamp | Convert):
        return None
    numbers = [x for operand in op.operands if (x := _known(operand, depth - 1)) is not None]
    if len(numbers) < len(op.operands):
        return None
    return element.wrap(min(max(numbers[:2]), numbers[-1]))
