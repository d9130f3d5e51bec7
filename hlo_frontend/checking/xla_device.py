"""Keeps JAX's side of a comparison on XLA, in a process whose `cpu` is our own JAX device."""

from collections.abc import Sequence
from typing import Any

import jax

from hlo_frontend.checking.oracle import OracleError


def xla_device() -> Any:
    """XLA's CPU, which is the backend `xla` under `JAX_PLATFORMS=hlo`."""
    device = jax.devices("cpu")[0]
    return jax.devices("xla")[0] if _is_ours(device) else device


def call_on_xla(function: Any, args: Any, kwargs: Any, refs: Sequence[Any] = ()) -> Any:
    """A call follows the arrays that are committed to a device, so those on ours are moved.

    The `refs` that the function uses cannot be.
    """
    if any(_is_ours(device) for ref in refs for device in ref.sharding.device_set):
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
    return isinstance(x, jax.Array) and x.committed and any(map(_is_ours, x.devices()))


def _is_ours(device: Any) -> bool:
    return bool(device.device_kind.startswith("hlo"))
