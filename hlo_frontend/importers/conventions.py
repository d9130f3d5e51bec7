"""Makes the module of a JAX program callable as the program's function is."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import DenseElements, DictAttr, Error, Value
from hlo_frontend.normalize.platforms import (
    fix_platform_index,
    platform_argument,
    take_platform_branches,
)
from hlo_frontend.normalize.signatures import fix_argument
from typeconv import FunctionType, Type

_DEFAULT_PLATFORM = "cpu"


def specialize_platform(module: Module, platforms: Sequence[str], choice: str | None) -> None:
    """Fixes the platform index that a multi-platform module takes, and drops the other branches.

    Only an export's bytes list its `platforms`. For its text, `choice` must be the index itself.
    """
    takers = platform_takers(module) if platforms or choice else {}
    if not (platforms or takers):
        return
    index = _platform_index(platforms, choice)
    for function, position in takers.items():
        fix_platform_index(function, position, index)
        _splice_arguments(function, slice(position, position + 1), [])
    if takers:
        take_platform_branches(module)


def platform_takers(module: Module) -> dict[Func, int]:
    """The functions that get a platform index from outside, each with the argument's position."""
    public = (op for op in module.body if isinstance(op, Func) and op.is_public)
    takers = {op: position for op in public if (position := platform_argument(op)) is not None}
    called = {op.callee for op in module.skim() if isinstance(op, CallLike)} if takers else set()
    return {op: position for op, position in takers.items() if op.symbol not in called}


def restore_constants(module: Module, constants: Sequence[memoryview]) -> None:
    """Gives `main` back the closed-over arrays that JAX has turned into arguments."""
    main = module.symbols()["main"]
    assert isinstance(main, Func)
    marks = enumerate(main.argument_attributes)
    positions = [position for position, entry in marks if ("jax.const", True) in entry.entries]
    if len(positions) != len(constants):
        raise Error("cannot tell which arguments stand for the arrays that JAX has hoisted")
    for position, data in reversed(list(zip(positions, constants, strict=True))):
        fix_argument(main, position, DenseElements.from_bytes(main.type.inputs[position], data))
        _splice_arguments(main, slice(position, position + 1), [])


def restore_arguments(module: Module, dropped: Sequence[Type | None]) -> None:
    """Gives `main` back the arguments that JAX left out because they are unused."""
    main = module.symbols().get("main")
    if not isinstance(main, Func) or len(main.body.args) < dropped.count(None):
        return
    first = len(main.body.args) - dropped.count(None)  # tokens come before the arguments
    for position, type in enumerate(dropped, first):
        if type is not None:
            _splice_arguments(main, slice(position, position), [Value(type)])


def _platform_index(platforms: Sequence[str], choice: str | None) -> int:
    if choice is None and len(platforms) == 1:
        return 0
    choice = choice or _DEFAULT_PLATFORM
    if choice in platforms:
        return platforms.index(choice)
    if choice.isdecimal() and (not platforms or int(choice) < len(platforms)):
        return int(choice)
    if not platforms:
        raise Error(
            f"the module does not say which of its platforms is '{choice}'",
            notes=["give the platform as its position in the export's list, counted from 0"],
        )
    raise Error(
        f"the module was not exported for '{choice}'",
        notes=[f"choose a platform, one of: {', '.join(platforms)}"],
    )


def _splice_arguments(function: Func, place: slice, arguments: list[Value]) -> None:
    attributes = list(function.argument_attributes) or [DictAttr()] * len(function.body.args)
    function.body.args[place], attributes[place] = arguments, [DictAttr()] * len(arguments)
    function.set_attribute("arg_attrs", tuple(attributes))
    inputs = tuple(function.body.arg_types)
    function.set_attribute("function_type", FunctionType(inputs, function.type.results))
