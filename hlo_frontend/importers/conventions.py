"""Makes the module of a `jax.export` callable as the exported function is."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import DenseElements, DictAttr, Error, Operation, Value
from hlo_frontend.dialect.control import Case
from hlo_frontend.dialect.elementwise import Clamp, Convert
from hlo_frontend.dialect.movement import Constant
from typeconv import FunctionType, IntegerType, Type

_DEFAULT_PLATFORM = "cpu"


def specialize_platform(module: Module, platforms: Sequence[str], choice: str | None) -> None:
    """Fixes the platform index that a multi-platform module takes, and drops the other branches.

    Only an export's bytes list its `platforms`. For its text, `choice` must be the index itself.
    """
    takers = {
        op: position
        for op in module.body
        if isinstance(op, Func) and (position := _platform_argument(op)) is not None
    }
    if not (platforms or (takers and choice)):
        return
    index = _platform_index(platforms, choice)
    for function, position in takers.items():
        argument = function.body.args[position]
        value = DenseElements.of([index], argument.type.element, ())
        constant = Constant((), [value.type], {"value": value}, location=function.location)
        function.body.insert(constant, function.body.first)
        argument.replace_with(constant.result)
        _take_known_branches(function)
        if function.is_public:
            _splice_arguments(function, slice(position, position + 1), [])


def restore_arguments(module: Module, dropped: Sequence[Type | None]) -> None:
    """Gives `main` back the arguments that JAX left out because they are unused."""
    main = module.symbols().get("main")
    if not isinstance(main, Func) or len(main.body.args) < dropped.count(None):
        return
    first = len(main.body.args) - dropped.count(None)  # tokens come before the arguments
    for position, type in enumerate(dropped, first):
        if type is not None:
            _splice_arguments(main, slice(position, position), [Value(type)])


def _platform_argument(function: Func) -> int | None:
    for position, (argument, attributes) in enumerate(
        zip(function.body.args, function.argument_attributes, strict=False)
    ):
        is_marked = attributes.as_dict().get("jax.global_constant") == "_platform_index"
        if is_marked and isinstance(argument.type.element, IntegerType) and not argument.type.rank:
            return position
    return None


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


def _take_known_branches(function: Func) -> None:
    """Another platform's branch may call what we cannot lower, so it has to go before we try."""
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


def _splice_arguments(function: Func, place: slice, arguments: list[Value]) -> None:
    attributes = list(function.argument_attributes) or [DictAttr()] * len(function.body.args)
    function.body.args[place], attributes[place] = arguments, [DictAttr()] * len(arguments)
    function.set_attribute("arg_attrs", tuple(attributes))
    inputs = tuple(function.body.arg_types)
    function.set_attribute("function_type", FunctionType(inputs, function.type.results))
