"""Weights as named parameters, which IREE's runtime loads from their file."""

import re

from conversion.diagnostics.strings import quote, unquote
from conversion.dialects import arith
from conversion.dialects.builtin import Module
from conversion.emit import Builder, Scalar
from conversion.ir import DictAttr, Error, OpaqueAttr, Operation, Value
from conversion.ir.unregistered import unregistered
from conversion.weights.references import arguments_to_values, values_to_arguments
from typeconv import I8, IntegerType, Type

SCOPE = "model"
"""IREE's runtime gets the file as `--parameters=model=FILE`."""

_PARAMETER_OP, _PARAMETER = "flow.tensor.constant", "#flow.parameter.named"
_KEY = re.compile(rf'"{SCOPE}"\s*::\s*("(?:[^"\\]|\\.)*")')


def arguments_to_parameters(module: Module) -> None:
    arguments_to_values(module, _parameter)


def _parameter(b: Builder, name: str, type: Type) -> Value:
    """Builds the op that loads a named parameter.

    Elements narrower than a byte are loaded as bytes, as the file holds them, since IREE would
    expect them packed.
    """
    stored = type.with_element(I8) if type.width < 8 else type
    value = OpaqueAttr(_PARAMETER, f'"{SCOPE}"::{quote(name)}', stored)
    properties = {"<properties>": DictAttr.of({"value": value})}
    parameter = b.emit(unregistered(_PARAMETER_OP), [], stored, properties)
    if stored is type:
        return parameter

    def narrowed(byte: Scalar) -> Scalar:
        bits = b.scalar(b.emit(arith.TruncI, [byte.value], IntegerType(type.width)))
        return bits if isinstance(type.element, IntegerType) else bits.bitcast(type.element)

    return b.map([parameter], type.element, narrowed)


def parameters_to_arguments(module: Module) -> None:
    """Turns IREE's parameter ops back into arguments, so that no pass needs to know them."""
    names = {op: _key_of(op) for op in module.skim() if op.name == _PARAMETER_OP}
    if names:
        values_to_arguments(module, names)


def _key_of(op: Operation) -> str:
    value = op.attributes.get("<properties>", DictAttr()).as_dict().get("value")
    is_parameter = isinstance(value, OpaqueAttr) and value.name == _PARAMETER
    if not (is_parameter and len(op.results) == 1 and (key := _KEY.fullmatch(value.body or ""))):
        raise Error(f"'{op.name}' op must give a parameter of the scope '{SCOPE}'", op.location)
    return unquote(key[1])
