"""Static arguments, which are fixed when a function is traced and are not in its module."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from attrs import field, frozen

from conversion.ir import ExecutionError

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@frozen
class StaticArguments:
    """The arguments that `static_argnums` and `static_argnames` name, by position or keyword."""

    values: Mapping[int | str, Any] = field(factory=dict)
    positional_count: int = 0

    @staticmethod
    def of(jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "StaticArguments":
        info, count = getattr(jitted, "_jit_info", None), len(args)
        if info is None:
            return StaticArguments()
        by_position = {i % count: args[i] for i in info.static_argnums if -count <= i < count}
        by_keyword = {key: kwargs[key] for key in info.static_argnames if key in kwargs}
        return StaticArguments(by_position | by_keyword, count)

    def removed_from(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        """The arguments without the static ones, which must have the traced values.

        A caller may also leave them all out, as for a function that JAX has compiled.
        """
        by_position = dict(enumerate(args)) if len(args) == self.positional_count else {}
        given: dict[Any, Any] = {**by_position, **kwargs}
        for key, value in self.values.items():
            if key in given and not _is_same(given[key], value):
                raise ExecutionError(
                    f"argument {key!r} is static: the program is for {value!r}, not {given[key]!r}",
                    notes=["lower the function again for another value"],
                )
        return (
            tuple(x for i, x in enumerate(args) if i not in self.values or not by_position),
            {key: x for key, x in kwargs.items() if key not in self.values},
        )


def _is_same(given: Any, value: Any) -> bool:
    """Compares static values as the cache of `jax.jit` does, where 2 is not 2.0."""
    return given is value or (type(given) is type(value) and bool(given == value))


@jax.tree_util.register_static
@frozen(repr=False)
class _StaticLeaf:
    """Makes a leaf a part of its tree's structure."""

    value: Any
    kind: type

    def __repr__(self) -> str:
        return repr(self.value)


def is_filtered(function: Any) -> bool:
    """Whether it is under Equinox's `filter_jit`, for which each leaf but an array is static."""
    wrapper = getattr(function, "func", function)  # a method is a partial function
    return type(wrapper).__module__.startswith("equinox.") and hasattr(wrapper, "lower")


def hide_static_leaves(tree: Any) -> Any:
    def hidden(leaf: Any) -> Any:
        is_array = isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct)
        return leaf if is_array else _StaticLeaf(leaf, type(leaf))

    return jax.tree.map(hidden, tree)


def show_static_leaves(tree: Any) -> Any:
    def is_hidden(node: Any) -> bool:
        return isinstance(node, _StaticLeaf)

    return jax.tree.map(lambda x: x.value if is_hidden(x) else x, tree, is_leaf=is_hidden)


def with_hidden_leaves(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """Wraps a function under `filter_jit` so that `jax.jit` can trace it."""

    def of_arrays(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = show_static_leaves((args, kwargs))
        return hide_static_leaves(function(*args, **kwargs))

    of_arrays.__name__ = of_arrays.__qualname__ = name
    of_arrays.__wrapped__ = function  # type: ignore[attr-defined]  # for its parameters' names
    return of_arrays
