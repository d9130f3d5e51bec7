"""The two ways to refer to a weight: as a leading argument, and as a named parameter of IREE."""

import re
from collections.abc import Callable, Mapping

from conversion.diagnostics.strings import quote, unquote
from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.ir import Attribute, DictAttr, Error, OpaqueAttr, Operation, Value
from conversion.ir.unregistered import unregistered
from conversion.rewrite.signatures import WRITABLE
from conversion.transforms.inline import callees_first, calls_among, defined_functions
from conversion.weights.record import WEIGHT, weight_arguments
from typeconv import FunctionType, Type

SCOPE = "model"
"""IREE's runtime gets the file as `--parameters=model=FILE`."""

_PARAMETER_OP, _PARAMETER = "flow.tensor.constant", "#flow.parameter.named"
_KEY = re.compile(rf'"{SCOPE}"\s*::\s*("(?:[^"\\]|\\.)*")')


def values_to_arguments(module: Module, names: Mapping[Operation, str]) -> None:
    """Each function takes, first, the weights that it and its callees read in place of the ops."""
    defined = defined_functions(module)
    contents = {symbol: function.body.skim() for symbol, function in defined.items()}
    calls = {symbol: calls_among(ops, defined) for symbol, ops in contents.items()}
    taken: dict[str, dict[str, Value]] = {}
    for symbol in callees_first(calls):
        own = taken[symbol] = {}
        for op in contents[symbol]:
            if op in names:
                op.replace_with([own.setdefault(names[op], Value(op.result.type))])
            elif isinstance(op, Call) and (needed := taken.get(op.callee)):
                passed = [own.setdefault(name, Value(x.type)) for name, x in needed.items()]
                op.set_operands([*passed, *op.operands])
        if own:
            function = defined[symbol]
            attributes = function.argument_attributes or [DictAttr()] * len(function.body.args)
            function.body.args[:0] = own.values()
            _set_arguments(function, [*(DictAttr.of({WEIGHT: x}) for x in own), *attributes])


def arguments_to_values(module: Module, define: Callable[[str, Type], Operation]) -> None:
    """The inverse: each function defines the weights that it reads, by `define(name, type)`."""
    defined = defined_functions(module)
    weights = {symbol: weight_arguments(function) for symbol, function in defined.items()}
    for call in calls_among(module.skim(), defined):
        call.set_operands(x for i, x in enumerate(call.operands) if i not in weights[call.callee])
    for symbol, function in defined.items():
        body, first = function.body, function.body.first
        for position, name in weights[symbol].items():
            if (argument := body.args[position]).uses:
                body.insert(op := define(name, argument.type), first)
                argument.replace_with(op.result)
        if weights[symbol]:
            others = [i for i in range(len(body.args)) if i not in weights[symbol]]
            body.args[:] = [body.args[i] for i in others]
            _set_arguments(function, [function.argument_attributes[i] for i in others])


def _set_arguments(function: Func, attributes: list[DictAttr]) -> None:
    inputs = tuple(function.body.arg_types)
    function.set_attribute("function_type", FunctionType(inputs, function.type.results))
    function.set_attribute("arg_attrs", tuple(attributes))


def refer_as(module: Module, target: str) -> None:
    """From leading arguments to what the target wants."""
    if target == "iree":
        arguments_to_values(module, _parameter)
    elif target == "upstream":
        for function in defined_functions(module).values():
            if weights := weight_arguments(function):
                attributes = (
                    DictAttr.of({**x.as_dict(), WRITABLE: False}) if i in weights else x
                    for i, x in enumerate(function.argument_attributes)
                )
                function.set_attribute("arg_attrs", tuple(attributes))


def _parameter(name: str, type: Type) -> Operation:
    value: Attribute = OpaqueAttr(_PARAMETER, f'"{SCOPE}"::{quote(name)}', type)
    return unregistered(_PARAMETER_OP)((), [type], {"<properties>": DictAttr.of({"value": value})})


def parameters_to_arguments(module: Module) -> None:
    """Every pass takes an argument for an unknown value, so they need not know IREE's op."""
    names = {op: _key_of(op) for op in module.skim() if op.name == _PARAMETER_OP}
    if names:
        values_to_arguments(module, names)


def _key_of(op: Operation) -> str:
    value = op.attributes.get("<properties>", DictAttr()).as_dict().get("value")
    is_parameter = isinstance(value, OpaqueAttr) and value.name == _PARAMETER
    if not (is_parameter and len(op.results) == 1 and (key := _KEY.fullmatch(value.body or ""))):
        raise Error(f"'{op.name}' op must give a parameter of the scope '{SCOPE}'", op.location)
    return unquote(key[1])
