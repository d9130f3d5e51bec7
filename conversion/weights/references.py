"""Turns the ops that define weights into leading arguments, and back."""

from collections.abc import Callable, Mapping

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.emit import Builder
from conversion.ir import DictAttr, Operation, Value
from conversion.rewrite.signatures import WRITABLE, annotate
from conversion.transforms.inline import callees_first, calls_among, defined_functions
from conversion.weights.record import WEIGHT, weight_arguments
from typeconv import FunctionType, Type


def values_to_arguments(module: Module, names: Mapping[Operation, str]) -> None:
    """Replaces the named ops by leading arguments, of their functions and of all callers.

    The weights are in the order of their names.
    """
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
            own = taken[symbol] = dict(sorted(own.items()))
            function = defined[symbol]
            attributes = function.argument_attributes or [DictAttr()] * len(function.body.args)
            function.body.args[:0] = own.values()
            _set_arguments(function, [*(DictAttr.of({WEIGHT: x}) for x in own), *attributes])


def arguments_to_values(module: Module, define: Callable[[Builder, str, Type], Value]) -> None:
    """Undoes `values_to_arguments`: each function builds its weights by `define(b, name, type)`."""
    defined = defined_functions(module)
    weights = {symbol: weight_arguments(function) for symbol, function in defined.items()}
    for call in calls_among(module.skim(), defined):
        call.set_operands(x for i, x in enumerate(call.operands) if i not in weights[call.callee])
    for symbol, function in defined.items():
        body, b = function.body, Builder()
        assert body.first is not None
        b.move_before(body.first)
        for position, name in weights[symbol].items():
            if (argument := body.args[position]).uses:
                argument.replace_with(define(b, name, argument.type))
        if weights[symbol]:
            others = [i for i in range(len(body.args)) if i not in weights[symbol]]
            body.args[:] = [body.args[i] for i in others]
            _set_arguments(function, [function.argument_attributes[i] for i in others])


def _set_arguments(function: Func, attributes: list[DictAttr]) -> None:
    inputs = tuple(function.body.arg_types)
    function.set_attribute("function_type", FunctionType(inputs, function.type.results))
    function.set_attribute("arg_attrs", tuple(attributes))
    if not any(entry.entries for entry in attributes):
        function.attributes = {k: x for k, x in function.attributes.items() if k != "arg_attrs"}


def protect_weights(module: Module) -> None:
    """Marks the weights read-only, since stock bufferization may write to any other argument."""
    for function in defined_functions(module).values():
        weights, positions = weight_arguments(function), range(len(function.body.args))
        marks = [{WRITABLE: False} if position in weights else {} for position in positions]
        annotate(function, "arg_attrs", marks)
