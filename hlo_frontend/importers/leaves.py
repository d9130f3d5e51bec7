"""The leaves of JAX's pytrees as the arrays that a module takes and gives."""

from typing import Any

import jax
import numpy as np
from jax.extend.core import Token


def plain_array(leaf: Any) -> Any:
    """The leaf itself or, for a random key, its data, which is what a module takes and gives."""
    if isinstance(leaf, jax.Array) and is_key(leaf):
        return jax.random.key_data(leaf)
    if isinstance(leaf, jax.ShapeDtypeStruct) and is_key(leaf):
        return jax.eval_shape(jax.random.key_data, leaf)
    return leaf


def plain_leaves(tree: Any) -> list[Any]:
    """The leaves of a pytree as a lowered module takes or gives them, without tokens."""
    return [plain_array(x) for x in jax.tree.leaves(tree) if not isinstance(x, Token)]


def is_key(leaf: Any) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def is_float0(leaf: Any) -> bool:
    """Whether it has `float0`, the dtype of an integer's gradient. A module has `false` for it."""
    return bool(leaf.dtype == jax.dtypes.float0)


def is_raw(leaf: Any) -> bool:
    """Whether it is an array of untyped bytes, as `.npy` files store bfloat16 and the like."""
    return isinstance(leaf, np.ndarray) and leaf.dtype.type is np.void and not is_float0(leaf)


def as_jax_reads(leaf: Any, dtype: Any) -> Any:
    """Converts a leaf to the dtype that JAX traced it as: a 64-bit array may narrow to 32."""
    if leaf.__class__ is np.ndarray and leaf.dtype is dtype and dtype.kind != "V":
        return leaf
    if isinstance(leaf, jax.ShapeDtypeStruct) and not is_key(leaf):
        own = leaf.dtype if leaf.dtype == dtype else jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(leaf.shape, bool if is_float0(leaf) else own)
    if isinstance(leaf, np.ndarray) and is_float0(leaf):
        return np.zeros(leaf.shape, bool)
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype != dtype and not is_raw(leaf):
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))
    return plain_array(leaf)


def read_ref(ref: Any) -> Any:
    return plain_array(ref[...])


def write_ref(ref: Any, array: Any) -> None:
    if is_key(ref):
        array = jax.random.wrap_key_data(array, impl=jax.random.key_impl(ref[...]))
    ref[...] = array
