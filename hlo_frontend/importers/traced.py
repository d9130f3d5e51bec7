"""JAX functions, exports and `jit(...).lower(...)` results, with how to call each."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from attrs import frozen

from conversion.execute.arrays import Array
from conversion.ir import Error, ExecutionError


@frozen
class Traced:
    """A JAX program's module, and the pytrees around its flat arguments and results."""

    text: str
    name: str
    in_tree: Any  # of `(args, kwargs)`
    out_tree: Any
    dtypes: Sequence[Any]  # of the leaves of the arguments, as JAX sees them
    kept: Sequence[int]  # the leaves that the module takes
    reference: Callable[..., Any]  # runs the program on JAX
    platforms: Sequence[str] = ()  # those that an export is for

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The module's arguments, from those of the function."""
        leaves, tree = jax.tree.flatten((tuple(args), kwargs))
        if tree != self.in_tree:
            raise ExecutionError(f"{self.name} takes arguments like {self.in_tree}, but got {tree}")
        return [_as_jax_reads(leaves[i], self.dtypes[i]) for i in self.kept]

    def unflatten(self, results: Sequence[Array]) -> Any:
        return jax.tree.unflatten(self.out_tree, results)


def plain_array(leaf: Any) -> Any:
    """A module takes and gives a random key as its data."""
    is_key = isinstance(leaf, jax.Array) and jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(leaf) if is_key else leaf


def is_raw(leaf: Any) -> bool:
    """An `.npy` file holds bfloat16 and its kin as bytes, with no name for their type."""
    return isinstance(leaf, np.ndarray) and leaf.dtype.type is np.void


def _as_jax_reads(leaf: Any, dtype: Any) -> Any:
    """A 64-bit array narrows to the 32-bit type that JAX traced it as."""
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype != dtype and not is_raw(leaf):
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))
    return plain_array(leaf)


def trace(source: Any, args: Sequence[Any]) -> Traced:
    if isinstance(source, Traced):
        return source
    if isinstance(source, jax.export.Exported):
        return _from_export(source, source.call)
    if isinstance(source, jax.stages.Lowered):
        return _from_lowered(source)
    if not callable(source):
        raise Error(f"a {type(source).__name__} is not a module, a path or a JAX program")
    jitted = source if isinstance(source, jax.stages.Wrapped) else jax.jit(source, keep_unused=True)
    try:
        exported = _export(jitted, args)
    except Exception as error:  # whatever the user's function raises while it is traced
        raise Error(
            f"JAX cannot export {_name_of(source)}: {type(error).__name__}: {error}"
        ) from error
    return _from_export(exported, jitted)


def _export(jitted: Any, args: Sequence[Any]) -> jax.export.Exported:
    """JAX holds back custom calls that a later JAX may not run. That is no concern of ours."""
    try:
        return jax.export.export(jitted, platforms=["cpu"])(*args)
    except ValueError as error:
        if "compatibility guarantees" not in str(error):
            raise
    text = jitted.trace(*args).lower(lowering_platforms=("cpu",)).as_text()
    targets = set(re.findall(r'custom_call @"?([^"(]+)', text))
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in sorted(targets)]
    return jax.export.export(jitted, platforms=["cpu"], disabled_checks=allowed)(*args)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", "the function")


def _from_export(exported: jax.export.Exported, reference: Callable[..., Any]) -> Traced:
    return Traced(
        exported.mlir_module(),
        exported.fun_name,
        exported.in_tree,
        exported.out_tree,
        [aval.dtype for aval in exported.in_avals],
        exported.module_kept_var_idx,
        reference,
        exported.platforms,
    )


def _from_lowered(lowered: jax.stages.Lowered) -> Traced:
    arguments = jax.tree.leaves(lowered.args_info)
    kept = lowered._lowering.compile_args["kept_var_idx"]
    return Traced(
        lowered.as_text(debug_info=True),
        "the lowered function",
        lowered.in_tree,
        lowered.out_tree,
        [argument.dtype for argument in arguments],
        sorted(kept),
        lambda *args, **kwargs: lowered.compile()(*args, **kwargs),
    )
