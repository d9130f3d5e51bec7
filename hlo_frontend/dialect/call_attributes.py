"""The attributes of a custom call that say how a kernel is called: its API, layouts and aliases."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from conversion.ir import DenseElements, DictAttr, Operation, ScalarAttr
from hlo_frontend.dialect.attribute_kinds import Struct
from hlo_frontend.dialect.base import compatible
from typeconv import TensorType, TupleType, Type

_TYPED_FFI = 4
LAYOUTS = "operand_layouts", "result_layouts"
ALIASES = "output_operand_aliases"


class Alias(NamedTuple):
    result_path: tuple[int, ...] = ()
    operand: int = 0
    operand_path: tuple[int, ...] = ()


_ALIAS = Struct(
    "#stablehlo.output_operand_alias",
    Alias,
    "output_tuple_indices operand_index operand_tuple_indices",
)


def check_call_attributes(op: Operation) -> None:
    _check_api(op)
    if any(key in op.attributes for key in LAYOUTS):
        _check_layouts(op, "operand_layouts", op.operand_types)
        _check_layouts(op, "result_layouts", _laid_out_results(op))
    aliases = op.attributes.get(ALIASES, ())
    for alias in aliases if isinstance(aliases, tuple) else [None]:
        _check_alias(op, alias)


def flattened_attributes(op: Operation) -> dict[str, Any]:
    """The call's attributes once its tuples and tokens are gone.

    Aliases are dropped, and only the layouts of tensors stay.
    """
    attributes = {key: x for key, x in op.attributes.items() if key != ALIASES}
    for key, types in zip(LAYOUTS, (op.operand_types, _laid_out_results(op)), strict=True):
        if key in attributes:
            pairs = zip(attributes[key], types, strict=True)
            attributes[key] = tuple(x for x, type in pairs if isinstance(type, TensorType))
    return attributes


def _check_api(op: Operation) -> None:
    version, config = op.attributes.get("api_version"), op.attributes.get("backend_config", "")
    if not isinstance(config, str | DictAttr):
        raise op.error("needs a string or a dictionary as its backend_config")
    if version is None:
        return
    if not isinstance(version, ScalarAttr) or version.value not in range(_TYPED_FFI + 1):
        raise op.error(f"needs an api_version from 0 to {_TYPED_FFI}")
    if config != "" and isinstance(config, DictAttr) != (version.value == _TYPED_FFI):
        raise op.error(
            f"needs a dictionary as its backend_config exactly when api_version is {_TYPED_FFI}"
        )


def _laid_out_results(op: Operation) -> Sequence[Type]:
    match op.result_types:
        case [TupleType(members=members)]:
            return members
    return op.result_types


def _check_layouts(op: Operation, key: str, types: Sequence[Type]) -> None:
    layouts = op.attributes.get(key)
    if not isinstance(layouts, tuple) or len(layouts) != len(types):
        raise op.error(f"needs {len(types)} {key}, or no layouts at all")
    for layout, type in zip(layouts, types, strict=True):
        if isinstance(type, TupleType):
            raise op.error(f"cannot have {key} for {type}")
        axes = list(range(type.rank if isinstance(type, TensorType) else 0))
        is_list = isinstance(layout, DenseElements) and layout.type.shape == (len(axes),)
        if not is_list or sorted(x.real for x in layout.values()) != axes:
            raise op.error(f"needs a permutation of the axes of {type} in its {key}")


def _check_alias(op: Operation, attribute: Any) -> None:
    try:
        alias = _ALIAS.decode(attribute)
    except ValueError as error:
        raise op.error(f"entry of '{ALIASES}' {error}") from None
    results = op.result.type if len(op.results) == 1 else TupleType(tuple(op.result_types))
    result = _member(results, alias.result_path)
    operand = _member(TupleType(tuple(op.operand_types)), (alias.operand, *alias.operand_path))
    if result is None or operand is None:
        raise op.error(f"names an operand or a result that it lacks in its {ALIASES}")
    if not compatible(operand, result):
        raise op.error(f"cannot give {result} in the place of {operand}, as its {ALIASES} say")


def _member(type: Type, path: Sequence[int]) -> Type | None:
    for index in path:
        if not isinstance(type, TupleType) or index not in range(len(type.members)):
            return None
        type = type.members[index]
    return type
