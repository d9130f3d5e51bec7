"""Keeps JAX's side of a comparison on XLA, in a process whose `cpu` is our own JAX device."""

from typing import Any

import jax


def xla_device() -> Any:
    """XLA's CPU, which is the backend `xla` under `JAX_PLATFORMS=hlo`."""
    device = jax.devices("cpu")[0]
    return jax.devices("xla")[0] if is_ours(device) else device


def is_ours(device: Any) -> bool:
    return bool(device.device_kind.startswith("hlo"))
