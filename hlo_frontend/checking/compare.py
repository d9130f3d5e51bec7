"""Whether two results are the same, up to rounding."""

from typing import Any

import ml_dtypes
import numpy as np
from attrs import frozen

from conversion.execute.arrays import Array


@frozen
class Tolerance:
    """`|ours - theirs| <= atol + rtol * |theirs|`. One that is None follows the dtype."""

    rtol: float | None = None
    atol: float | None = None

    def for_dtype(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        epsilon = float(ml_dtypes.finfo(dtype).eps)
        default = {8: 1e-9, 4: 1e-4, 2: 8 * epsilon}.get(dtype.itemsize, 0.0)
        return (
            default if self.rtol is None else self.rtol,
            default if self.atol is None else self.atol,
        )


def difference(ours: Array, theirs: Array, tolerance: Tolerance) -> str | None:
    """How the two differ, or None if they agree."""
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"is {ours.dtype}{list(ours.shape)}, but JAX's is {theirs.dtype}{list(theirs.shape)}"
    excess = _excess(ours, theirs, tolerance)
    if not excess.any():
        return None
    worst = np.unravel_index(np.argmax(excess), excess.shape)
    return (
        f"differs in {np.count_nonzero(excess)} of {excess.size} elements; "
        f"the worst, at {[int(i) for i in worst]}, is {ours[worst]}, but JAX's is {theirs[worst]}"
    )


def _excess(ours: Array, theirs: Array, tolerance: Tolerance) -> Array:
    """By how much each element is off, beyond what is allowed."""
    if ours.dtype.kind == "c":
        parts = (_excess(part(ours), part(theirs), tolerance) for part in (np.real, np.imag))
        return np.asarray(np.maximum(*parts))
    if "float" not in ours.dtype.name:
        return np.asarray(ours != theirs)
    rtol, atol = tolerance.for_dtype(ours.dtype)
    with np.errstate(all="ignore"):
        a, b = ours.astype(np.float64), theirs.astype(np.float64)
        beyond = np.maximum(np.abs(a - b) - atol - rtol * np.abs(b), 0)
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.where(np.isfinite(a) & np.isfinite(b), beyond, np.inf))
