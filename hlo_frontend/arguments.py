"""Compares example arguments with the types that a module has already fixed."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.engines.program import checked_argument
from conversion.ir import ExecutionError
from conversion.runtime.arrays import dtype_of
from typeconv import DYNAMIC, Shape, Type

if TYPE_CHECKING:
    from hlo_frontend.importers.calling import Convention


def warn_of_misfit(problem: str) -> None:
    """Warns that the arguments do not fit. It is no error: the module keeps its own types."""
    message = f"the arguments do not fit the module, which keeps its own types: {problem}"
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("hlo_frontend."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def fitting_arguments(
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    types: Sequence[Type],
    convention: Convention | None,
) -> Sequence[Any] | None:
    """One array or shape for each of the types. If they do not fit, it warns and gives None."""
    try:
        flat = convention.flatten(args, kwargs) if convention else _flattened(args, len(types))
        if len(flat) != len(types):
            raise ExecutionError(f"it takes {len(types)} arguments, but got {len(flat)}")
        for position, (argument, type) in enumerate(zip(flat, types, strict=True)):
            _compare(position, argument, type)
    except ExecutionError as error:
        warn_of_misfit(error.diagnostics[0].message)
        return None
    return flat


def is_abstract(argument: Any) -> bool:
    """Whether it is a shape and a dtype with no values, such as a `jax.ShapeDtypeStruct`."""
    is_typed = hasattr(argument, "shape") and hasattr(argument, "dtype")
    return is_typed and not hasattr(argument, "__array__")


def shape_of(argument: Any) -> Shape:
    """The argument's shape, with each symbolic size as dynamic."""
    return tuple(size if isinstance(size, int) else DYNAMIC for size in argument.shape)


def _flattened(args: Sequence[Any], count: int) -> Sequence[Any]:
    """The pytree leaves of `args` if there are `count` of them, and else `args` unchanged.

    A module that `export` made of a function takes those leaves.
    """
    if "jax" not in sys.modules:
        return args
    from hlo_frontend.importers.leaves import plain_leaves

    leaves = plain_leaves(args)
    return leaves if len(leaves) == count else args


def _compare(position: int, argument: Any, type: Type) -> None:
    if not is_abstract(argument):
        checked_argument(position, argument, type)
        return
    shape, dtype = shape_of(argument), dtype_of(type.element)
    if argument.dtype != dtype:
        problem = f"has dtype {argument.dtype}, but must have {dtype}, as {type}"
    elif len(shape) != type.rank or any(
        fixed not in (size, DYNAMIC) for size, fixed in zip(shape, type.shape, strict=True)
    ):
        problem = f"has shape {argument.shape}, which does not fit {type}"
    else:
        return
    raise ExecutionError(f"argument {position} {problem}")
