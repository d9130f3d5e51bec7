"""What a Python function calls its parameters, and the arrays that it closes over."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import jax
import numpy as np

from conversion.runtime.arrays import Array

_DEEPEST_CLOSURE = 4


def parameter_names(function: Any) -> list[str]:
    """The names of the parameters that can be given by position."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a built-in function
        return []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def names_of(arrays: Sequence[Array], function: Any) -> list[str]:
    """The variable and the pytree path by which the function reaches each array, or else ""."""
    names: dict[object, str] = {}
    shapes = {shape for array in arrays for shape in (array.shape, array.T.shape)}
    for name, leaf in _reachable(function, set(), _DEEPEST_CLOSURE) if arrays else ():
        if isinstance(leaf, np.ndarray | jax.Array) and leaf.shape in shapes:
            with suppress(TypeError, RuntimeError):  # a key, a tracer or a deleted array
                names.setdefault(place_of(np.asarray(leaf)), name)
    transposed = {place: f"{name}.T" for place, name in names.items()}
    return [names.get(place_of(x)) or transposed.get(place_of(x.T), "") for x in arrays]


def place_of(array: Array) -> object:
    """A key that is equal for two views of the same elements."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _reachable(function: Any, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    if not depth or id(function) in seen:
        return
    seen.add(id(function))
    for variable, value in _variables(function).items():
        try:
            leaves = jax.tree.leaves_with_path(value)
        except (TypeError, ValueError):  # such as a dictionary whose keys have no order
            continue
        for path, leaf in leaves:
            if callable(leaf) and not isinstance(leaf, type):
                yield from _reachable(leaf, seen, depth - 1)
            else:
                dotted = jax.tree_util.keystr(path, simple=True, separator=".")
                yield ".".join(filter(None, (variable, dotted))), leaf


def _global_names(code: CodeType) -> Iterator[str]:
    """The global names that some code uses, also in nested functions such as a loop's body."""
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _variables(function: Any) -> dict[str, Any]:
    if isinstance(function, partial):
        bound = {f"arg{position}": x for position, x in enumerate(function.args)}
        with suppress(TypeError, ValueError):
            bound = inspect.signature(function.func).bind_partial(*function.args).arguments
        return {**bound, **function.keywords, "": function.func}
    if inspect.ismethod(function):
        return {**_variables(function.__self__), "": function.__func__}
    if inspect.isfunction(function):
        with suppress(ValueError):  # a variable that is not yet set
            used = (x for x in _global_names(function.__code__) if x in function.__globals__)
            nonlocals = inspect.getclosurevars(function).nonlocals
            return {**{name: function.__globals__[name] for name in used}, **nonlocals}
    if isinstance(function, jax.stages.Wrapped):
        return {"": getattr(function, "__wrapped__", None)}
    return dict(getattr(function, "__dict__", {}))
