"""JAX's side of a check, where the program is a function: a call of that, on XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from conversion.runtime.arrays import Array
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.xla_device import is_ours, xla_device
from hlo_frontend.importers.leaves import is_raw, plain_leaves, read_ref, write_ref
from hlo_frontend.importers.statics import Arguments
from hlo_frontend.importers.traced import Traced

Reference = Callable[[bool], list[Array]]
"""Gives the results of a JAX function. With True, JAX runs it op by op."""


def reference_for(traced: Traced, given: Arguments, inputs: Sequence[Array]) -> Reference | None:
    """JAX's own run of the function. It leaves the user's `Ref`s as they were."""
    function, convention = traced.reference, traced.convention
    if function is None:
        return None
    refs = convention.refs(*given)
    if any(map(is_raw, jax.tree.leaves(given))):
        leaves, tree = jax.tree.flatten(given)
        named = dict(zip(convention.kept, inputs, strict=False))
        leaves = [named.get(i, x) if is_raw(x) else x for i, x in enumerate(leaves)]
        given = jax.tree.unflatten(tree, leaves)

    def run(is_eager: bool) -> list[Array]:
        before = [np.array(read_ref(ref)) for ref in refs]
        try:
            with jax.disable_jit(is_eager):
                args, kwargs = jax.tree.map(_as_jax_array, given) if is_eager else given
                results = plain_leaves(call_on_xla(function, args, kwargs, refs))
                jax.effects_barrier()
                return [_as_array(x) for x in (*results, *map(read_ref, refs))]
        except Exception as error:  # op by op, the user's Python code runs again
            if not (is_eager or isinstance(error, RuntimeError | TypeError | ValueError)):
                raise
            reason = str(error).partition("\n")[0]
            raise OracleError(f"JAX cannot run {convention.name}: {reason}") from error
        finally:
            for ref, array in zip(refs, before, strict=True):
                write_ref(ref, array)

    return run


def _as_jax_array(x: Any) -> Any:
    """Without `jit`, NumPy would compute on a NumPy argument."""
    if not isinstance(x, np.ndarray):
        return x
    with jax.default_device(xla_device()):
        return jax.numpy.asarray(x)


def _as_array(result: Any) -> Array:
    """The gradient of an integer has no dtype in JAX, and is `false` in a module."""
    array = np.asarray(result)
    return np.zeros(array.shape, bool) if array.dtype == jax.dtypes.float0 else array


def call_on_xla(function: Any, args: Any, kwargs: Any, refs: Sequence[Any] = ()) -> Any:
    """A call follows the arrays that are committed to a device, so those on ours are moved.

    The `refs` that the function uses cannot be.
    """
    if any(is_ours(device) for ref in refs for device in ref.sharding.device_set):
        raise _tied("it uses a Ref")
    device = xla_device()
    args, kwargs = jax.tree.map(
        lambda x: jax.device_put(x, device) if _is_pinned_to_ours(x) else x, (args, kwargs)
    )
    with jax.default_device(device):
        results = function(*args, **kwargs)
    if any(map(_is_pinned_to_ours, jax.tree.leaves(results))):
        raise _tied("it places its results")
    return results


def _tied(how: str) -> OracleError:
    message = f"XLA cannot run the function, since {how} on the hlo device"
    return OracleError(message, notes=["check it without JAX_PLATFORMS=hlo"])


def _is_pinned_to_ours(x: Any) -> bool:
    return isinstance(x, jax.Array) and x.committed and any(map(is_ours, x.devices()))
