"""A callback into Python as the call of a declared function, for other compilers, and back."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.dialects.linalg_ext import CALLBACK_PREFIX, LibraryCall
from conversion.emit import Builder
from conversion.ir import DictAttr, Operation, Region, Value
from conversion.ir.module import module_of
from typeconv import FunctionType

_ROUTINE = "conversion.routine"
_READ_ONLY = DictAttr.of({"bufferization.access": "read"})


def is_callback(op: LibraryCall) -> bool:
    return op.routine.startswith(CALLBACK_PREFIX) and bool(op.has_side_effect)


def call_declared(op: LibraryCall, b: Builder) -> Sequence[Value]:
    """Replaces a callback by a call of a declared function with the routine's name.

    IREE reads that name as an import from `python`.
    """
    module = module_of(op)
    if op.routine not in module.symbols():
        attributes = {
            "sym_name": op.routine,
            "sym_visibility": "private",
            "function_type": FunctionType(tuple(x.type for x in op.inputs), tuple(op.result_types)),
            "arg_attrs": (_READ_ONLY,) * len(op.inputs),
            _ROUTINE: op.routine,
        }
        module.body.insert(Func((), (), attributes, [Region()], op.location))
    return b.create(Call, op.inputs, op.result_types, {"callee": op.routine}).results


def declared_routines(module: Module) -> dict[str, Operation]:
    return {
        op.symbol: op for op in module.body if isinstance(op, Func) and _ROUTINE in op.attributes
    }


def call_routines(module: Module) -> None:
    """Turns the calls of declared callbacks back into `linalg_ext.call` ops."""
    declared = declared_routines(module)
    for op in module.skim():
        if isinstance(op, Call) and op.callee in declared:
            b = Builder.ahead_of(op)
            outputs = [b.empty(type.shape, type.element) for type in op.result_types]
            routine = declared[op.callee].attributes[_ROUTINE]
            attributes = {"routine": routine, "has_side_effect": True}
            op.replace_with(b.structured(LibraryCall, op.operands, outputs, attributes).results)
    for function in declared.values():
        function.erase()
