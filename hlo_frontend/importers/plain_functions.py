"""Wraps any function that `jax.jit` takes as one of positional arrays, for `vmap` and `grad`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax

from hlo_frontend.importers import statics


def of_arrays(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Callable[..., Any], Sequence[Any]]:
    """Gives the wrapper and its arguments.

    It closes over static arguments, and takes a `Ref` as its value. The last value of each `Ref` is
    then among its results.
    """
    fixed = statics.StaticArguments.of(function, args, kwargs).values
    is_filtered = statics.is_filtered(function)
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    names = [name for name in given if name not in fixed]
    dynamic = [given[name] for name in names]
    leaves, tree = jax.tree.flatten(statics.hide_static_leaves(dynamic) if is_filtered else dynamic)
    refs = [i for i, leaf in enumerate(leaves) if isinstance(leaf, jax.Ref)]
    if not (kwargs or fixed or is_filtered or refs):
        return function, args

    def plain(*arrays: Any) -> Any:
        own = [jax.new_ref(x) if i in refs else x for i, x in enumerate(arrays)]
        values = statics.show_static_leaves(jax.tree.unflatten(tree, own))
        whole = given | dict(zip(names, values, strict=True))
        results = function(*(whole[i] for i in range(len(args))), **{x: whole[x] for x in kwargs})
        if is_filtered:
            results = statics.hide_static_leaves(results)
        return (results, [own[i][...] for i in refs]) if refs else results

    return plain, [x[...] if i in refs else x for i, x in enumerate(leaves)]
