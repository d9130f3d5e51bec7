"""Other ways to run one JAX function, each of which gives the lowering another program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from conversion.ir import Error
from conversion.runtime.arrays import Array
from hlo_frontend.importers.traced import trace

Function = Callable[..., Any]
Variant = Callable[[Function, Sequence[Any]], tuple[Any, Sequence[Any]]]
"""Gives what `check` takes: a source and its arguments."""


def _is_float(x: Any) -> bool:
    return bool(jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact))


def _lowered(function: Function, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    return jax.jit(function).lower(*args), args


def _mapped(function: Function, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """Over a batch of two: the arguments, and the same with each axis reversed."""

    def pair(x: Any) -> Any:
        is_key = isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
        return jax.random.split(x) if is_key else np.stack([x, np.flip(x)])

    return jax.vmap(function), jax.tree.map(pair, tuple(args))


def _differentiated(function: Function, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The gradient, by every float argument, of a weighted sum of the float results.

    The weights are random, since regular ones cancel and leave little but rounding errors. They
    are arguments, or the gradient of a linear function would be a constant.
    """
    leaves, tree = jax.tree.flatten(tuple(args))
    chosen = [i for i, x in enumerate(leaves) if _is_float(x)]
    if not chosen:
        raise TypeError("there is no float argument to differentiate by")

    def float_results(*leaves: Any) -> list[Any]:
        results = function(*jax.tree.unflatten(tree, leaves))
        return list(filter(_is_float, jax.tree.leaves(results)))

    def total(weights: list[Any], *leaves: Any) -> Any:
        return sum(jnp.vdot(*x).real for x in zip(weights, float_results(*leaves), strict=True))

    results = jax.eval_shape(float_results, *leaves)
    if not results:
        raise TypeError("there is no float result to differentiate")
    rng = np.random.default_rng(0)
    return jax.grad(total, [i + 1 for i in chosen]), [[_weights(rng, x) for x in results], *leaves]


def _weights(rng: np.random.Generator, like: jax.ShapeDtypeStruct) -> Array:
    real, imaginary = rng.uniform(1, 2, (2, *like.shape))
    return np.asarray(real + 1j * imaginary if like.dtype.kind == "c" else real, like.dtype)


def symbolic(
    function: Function, args: Sequence[Any], size: int | None = None
) -> tuple[Any, Sequence[Any]]:
    """One size, by default the first among the arguments, becomes a variable wherever it stands."""
    sizes = [x for leaf in jax.tree.leaves(args) for x in np.shape(leaf) if size in (None, x)]
    if not sizes:
        raise TypeError("there is no size to make symbolic")
    [n] = jax.export.symbolic_shape("n", constraints=[f"n >= {sizes[0]}"])

    def spec(x: Any) -> Any:
        shape = [n if own == sizes[0] else own for own in np.shape(x)]
        return jax.ShapeDtypeStruct(shape, jax.typeof(x).dtype)

    return trace(function, jax.tree.map(spec, tuple(args))), args


VARIANTS: dict[str, Variant] = {
    "lower": _lowered,
    "vmap": _mapped,
    "grad": _differentiated,
    "symbolic": symbolic,
}


def variant(name: str) -> Variant:
    if name not in VARIANTS:
        raise Error(f"there is no variant '{name}'; choose among {', '.join(VARIANTS)}")
    return VARIANTS[name]
