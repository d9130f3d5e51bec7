"""Rewrites the attributes of a module and its functions for tools that know no HLO."""

from collections.abc import Mapping
from typing import Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func
from conversion.ir import UNIT, Attribute, DenseElements, DictAttr, Operation
from conversion.ir.attributes import GIVEN_NAME
from conversion.rewrite.signatures import DONATED, ORIGINAL_TYPE, annotate
from hlo_frontend.dialect.distributed import DEVICE_GRID
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.sharding import Mesh
from typeconv import Type, TypeConverter
from typeconv.rules import drop_encoding, quantized_storage, without_sign

ARGUMENT_NAME = "jax.arg_info"

_HLO_PREFIXES = ("mhlo.", "stablehlo.", "sdy.", "tf.", "xla.")
_callers_types = TypeConverter(quantized_storage, drop_encoding)


def clean_signatures(module: Module) -> None:
    """Drops sharding, layout and aliasing hints, and notes the types that will lose their sign."""
    _drop_hints(module)
    for function in module.body:
        if isinstance(function, Mesh) and DEVICE_GRID not in module.attributes:
            function.erase()
        if not isinstance(function, Func):
            continue
        _drop_hints(function)
        for key, types in (
            ("arg_attrs", function.type.inputs),
            ("res_attrs", function.type.results),
        ):
            cleaned = (
                _without_hints(_with_our_marks(entry.as_dict()))
                for entry in function.attributes.get(key, ())
            )
            function.set_attribute(key, tuple(map(DictAttr.of, cleaned)))
            annotate(function, key, [_note_of(type) for type in types])
            if not any(entry.entries for entry in function.attributes[key]):
                function.attributes = {k: v for k, v in function.attributes.items() if k != key}


def take_wrapped_names(module: Module) -> None:
    """Copies argument names to `main` from the function that it wraps in a symbolic export."""
    symbols = module.symbols()
    main, wrapped = symbols.get("main"), symbols.get("_wrapped_jax_export_main")
    if isinstance(main, Func) and isinstance(wrapped, Func):
        calls = (op for op in main.body if isinstance(op, Call) and op.callee == wrapped.symbol)
        names = {
            x: name
            for op in calls
            for x, name in zip(op.operands, wrapped.argument_names, strict=True)
            if name
        }
        annotate(
            main,
            "arg_attrs",
            [{GIVEN_NAME: names[x]} if x in names else {} for x in main.body.args],
        )


def show_argument_names(module: Module) -> None:
    """Stores argument names as attributes. JAX gives them as locations, which most tools drop."""
    take_wrapped_names(module)
    for function in module.body:
        if isinstance(function, Func) and function.is_public:
            names = function.argument_names
            annotate(function, "arg_attrs", [{ARGUMENT_NAME: x} if x else {} for x in names])


def fix_argument(function: Func, position: int, value: DenseElements) -> None:
    """Replaces the uses of an argument by a constant."""
    constant = Constant((), [value.type], {"value": value}, location=function.location)
    function.body.insert(constant, function.body.first)
    function.body.args[position].replace_with(constant.result)


def is_donated(attributes: Mapping[str, Attribute]) -> bool:
    """Whether JAX has marked the argument with these attributes as donated."""
    return "tf.aliasing_output" in attributes or attributes.get("jax.buffer_donor") is True


def _with_our_marks(attributes: dict[str, Attribute]) -> dict[str, Attribute]:
    """Adds our attributes for donation and for the name.

    JAX may also say which result reuses a donated argument, but we choose that anew.
    """
    if is_donated(attributes):
        attributes[DONATED] = UNIT
    if name := attributes.get(ARGUMENT_NAME) or attributes.get("jax.result_info"):
        attributes[GIVEN_NAME] = name
    return attributes


def _drop_hints(op: Operation) -> None:
    op.attributes = _without_hints(op.attributes)


def _without_hints(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if not key.startswith(_HLO_PREFIXES)}


def _note_of(type: Type) -> dict[str, Attribute]:
    seen = _callers_types.convert_one(type)
    return {} if without_sign(seen) is seen else {ORIGINAL_TYPE: seen}
