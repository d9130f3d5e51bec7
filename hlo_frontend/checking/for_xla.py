"""Changes to a module that alter no value, and without which XLA would not read or run it."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func, Return, rename_functions
from conversion.emit import Builder
from conversion.ir import DictAttr, Region, Value
from conversion.ir.arrays import array_of
from conversion.ir.attributes import LARGE_BYTES
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.rules import RuleSet
from conversion.runtime.arrays import Array
from conversion.targets.foreign import quote_attributes_except
from conversion.transforms.unused_symbols import drop_unused
from hlo_frontend.dialect.calls import Composite
from hlo_frontend.dialect.control import ControlFlow
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.normalize.callbacks import drop_callbacks
from hlo_frontend.normalize.rules import normal_rules
from hlo_frontend.normalize.tuples import flatten_tuples_in
from hlo_frontend.source import entry_of
from typeconv import FunctionType, QuantizedType, TensorType, Type

_DIALECTS = "builtin|chlo|mhlo|quant|sdy|stablehlo"

# XLA writes fusions and bitcasts into its own dumps, but does not take them back.
_mhlo_rules = RuleSet(x for x in normal_rules if getattr(x.root, "name", "").startswith("mhlo."))


def as_xla_reads(module: Module) -> Module:
    """A copy without tuples, vendors' attributes, unused foreign ops, or callbacks that print."""
    module = module.clone()
    drop_unused(module)
    drop_callbacks(module)
    apply_greedily(module, _mhlo_rules, fold=False)
    flatten_tuples_in(module)
    quote_attributes_except(module, _DIALECTS)
    return module


def make_main(module: Module, inputs: Sequence[Array]) -> None:
    """XLA runs `main`, and needs the shapes of its arguments to be static."""
    entry = entry_of(module)
    if entry.symbol == "main" and all(type.is_static for type in entry.type.inputs):
        entry.set_attribute("sym_visibility", "public")
        return
    for op in module.body:
        if isinstance(op, Func):
            op.set_attribute("sym_visibility", "private")
    for op in module.skim():
        if isinstance(op, Composite):  # XLA refines the shapes of a call, but not of a composite
            call = Builder.ahead_of(op).create(
                Call, op.operands, op.result_types, {"callee": op.callee}
            )
            op.replace_with(call.results)
    rename_functions(module, {"main": "main.saved"})
    body = Region(
        type.with_shape(array.shape) if isinstance(type, TensorType) else type
        for type, array in zip(entry.type.inputs, inputs, strict=True)
    )
    arguments = list(body.args)
    for position, type in enumerate(entry.type.inputs):
        if arguments[position].type is not type:
            body.insert(Convert([arguments[position]], [type]))
            arguments[position] = body.terminator.result
    call = Call(arguments, entry.type.results, {"callee": entry.symbol})
    body.insert(call)
    body.insert(Return(call.results))
    signature = FunctionType(tuple(body.arg_types), entry.type.results)
    module.body.insert(Func((), (), {"sym_name": "main", "function_type": signature}, [body]))


def hoist_large_constants(module: Module) -> list[Array]:
    """Makes those of `main` its last arguments, so that they need not be printed. Gives them."""
    main, arrays = entry_of(module), []
    for op in main.skim():
        if isinstance(op, Constant) and _may_be_hoisted(op):
            arrays.append(array_of(op.value))
            op.replace_with([add_argument(main, op.result.type)])
    return arrays


def _may_be_hoisted(op: Constant) -> bool:
    if len(op.value.data) < LARGE_BYTES or isinstance(op.result.type.element, QuantizedType):
        return False
    return all(isinstance(outer, ControlFlow | Func | Module) for outer in op.ancestors())


def add_argument(function: Func, type: Type) -> Value:
    function.body.args.append(value := Value(type))
    signature = FunctionType((*function.type.inputs, type), function.type.results)
    function.set_attribute("function_type", signature)
    if function.argument_attributes:
        function.set_attribute("arg_attrs", (*function.argument_attributes, DictAttr()))
    return value
