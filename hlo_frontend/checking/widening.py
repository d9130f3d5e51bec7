"""Rewrites an HLO module so that it computes in f64."""

import re

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import Operation, Value
from hlo_frontend.dialect import chlo
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.elementwise import BitcastConvert, Convert
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.random import Rng, RngBitGenerator
from hlo_frontend.source import entry_of
from typeconv import BF16, F16, F32, F64, ComplexType, FunctionType, QuantizedType, Type

_WIDER = {BF16: F64, F16: F64, F32: F64, ComplexType(F32): ComplexType(F64)}
_OF_THEIR_TYPE = BitcastConvert, Constant, Rng, RngBitGenerator, chlo.ConstantLike, chlo.NextAfter
"""These would mean something else in another type."""

_LAPACK = re.compile(r"lapack_([sc])")


def widen(module: Module) -> dict[Value, Type]:
    """The entry's arguments stay as they are. Gives the old type of each value that changed."""
    ops, entry = module.body.walk(), entry_of(module)
    values = [x for op in ops for x in (*op.results, *(x for r in op.regions for x in r.args))]
    narrow = {value: value.type for value in values if value.type.element in _WIDER}
    fixed = [op for op in ops if _keeps_its_types(op)]
    for value, type in narrow.items():
        value.type = type.with_element(_WIDER[type.element])
    for op in fixed:
        for position, value in enumerate(op.operands):
            if value in narrow:
                op.set_operand(position, _converted(op, value, narrow[value]))
    for value in (*(x for op in fixed for x in op.results), *entry.body.args):
        if value in narrow:
            following = value.producer.next if value.producer else entry.body.first
            assert following is not None
            type = narrow.pop(value)
            narrow[_narrow_again(value, type, following)] = type
    for op in ops:
        _update_attributes(op)
    return narrow


def _keeps_its_types(op: Operation) -> bool:
    if isinstance(op, CustomCall):
        return op.is_callback or ("_ffi" in op.target and not op.target.startswith("lapack_"))
    types = *op.operand_types, *op.result_types
    is_quantized = any(isinstance(type.element, QuantizedType) for type in types)
    return isinstance(op, _OF_THEIR_TYPE) or (is_quantized and not op.is_terminator)


def _converted(before: Operation, value: Value, type: Type) -> Value:
    return Builder.ahead_of(before).create(Convert, [value], [type]).result


def _narrow_again(value: Value, type: Type, following: Operation) -> Value:
    """Gives the value its old type, and its users a widened copy."""
    uses = list(value.uses)
    wide, value.type = _converted(following, value, value.type), type
    for user, position in uses:
        user.set_operand(position, wide)
    return wide


def _update_attributes(op: Operation) -> None:
    op.attributes.pop("algorithm", None)  # of a product, which would round its factors
    if isinstance(op, Func) and not op.is_declaration:
        results = tuple(value.type for value in op.body.yielded)
        op.set_attribute("function_type", FunctionType(tuple(op.body.arg_types), results))
    if isinstance(op, CustomCall) and (single := _LAPACK.match(op.target)):
        double = "lapack_d" if single[1] == "s" else "lapack_z"
        op.set_attribute("call_target_name", double + op.target[single.end() :])
