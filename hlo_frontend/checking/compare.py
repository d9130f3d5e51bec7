"""Whether two results are the same, up to rounding."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from attrs import frozen

from conversion.ir import Error
from conversion.runtime.arrays import Array

RTOL = {"float64": 1e-9, "float32": 1e-4, "float16": 2.0**-7, "bfloat16": 2.0**-5}
"""By the precision in which a result is computed. Narrower floats must be equal."""

_NOISE_CEILING = {"float64": 1e-6, "float32": 1e-2, "float16": 2.0**-3, "bfloat16": 2.0**-2}
_NOISE_FACTOR = 8


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name or dtype.kind == "c"


def precision_of(array: Array) -> str:
    return str(array.real.dtype.name if array.dtype.kind == "c" else array.dtype.name)


def widest(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _magnitudes(array: Array) -> Array:
    """With 0 in place of what is not finite."""
    return np.asarray(np.nan_to_num(np.abs(widest(array)), posinf=0))


def _typical(array: Array) -> float:
    """The median of the different magnitudes, so that neither outliers nor a mask set it."""
    sizes = np.unique(_magnitudes(array))
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 0.0


@frozen
class Tolerance:
    """`|ours - theirs| <= atol + rtol * |theirs|`.

    By default `rtol` follows the precision, and `atol` is `rtol` times the typical element, or
    times 1 if that is less: huge elements must not excuse the errors of the others.
    """

    rtol: float | None = None
    atol: float | None = None

    def __attrs_post_init__(self) -> None:
        if not all(x is None or 0 <= x < np.inf for x in (self.rtol, self.atol)):
            raise Error("a tolerance must be a finite number, and not negative")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def allowed(self, theirs: Array, precision: str | None = None) -> Array:
        rtol = RTOL.get(precision or precision_of(theirs), 0.0) if self.rtol is None else self.rtol
        atol = rtol * min(1, _typical(theirs)) if self.atol is None else self.atol
        return atol + rtol * _magnitudes(theirs)


def allowance_for_noise(theirs: Array, neighbours: list[Array], precision: str) -> Array:
    """What to allow on top, given JAX's results for inputs that differ in their last bit.

    The ceiling keeps a jump, such as that of `floor`, from excusing a wrong value.
    """
    with np.errstate(all="ignore"):
        noise = np.max([_magnitudes(widest(x) - widest(theirs)) for x in neighbours], axis=0)
    ceiling = np.maximum(
        _NOISE_CEILING.get(precision, 0.0) * np.maximum(_magnitudes(theirs), 1.0),
        RTOL.get(precision, 0.0) * _typical(theirs),
    )
    return np.asarray(np.minimum(_NOISE_FACTOR * np.maximum(noise, _typical(noise)), ceiling))


def allowance_without_neighbours(theirs: Array, precision: str) -> float:
    """What to allow on top where no input is a float, so that the noise cannot be measured.

    The largest element counts too, since all the others may be rounding errors around 0.
    """
    scale = max(_typical(theirs), min(1, _magnitudes(theirs).max() / 100))
    cancelled_ones = _NOISE_FACTOR * float(ml_dtypes.finfo(theirs.dtype).eps)
    return float(
        RTOL.get(precision, 0.0) * scale + min(cancelled_ones, _NOISE_CEILING.get(precision, 0.0))
    )


def is_all_nan(array: Array) -> bool:
    """But for zeros, such as those above the diagonal of a Cholesky factor."""
    return is_inexact(array.dtype) and bool(np.isnan(array).any()) and not _magnitudes(array).any()


def disagreement(ours: Array, theirs: Array, allowed: Array | float) -> Array:
    """By how much each element is off, where that is not allowed; infinite if it has no measure."""
    if not is_inexact(ours.dtype):
        return np.where(ours == theirs, 0, np.maximum(np.abs(widest(ours) - widest(theirs)), 1))
    a, b = widest(ours), widest(theirs)
    with np.errstate(all="ignore"):
        parts = [np.where(p(a) == p(b), 0, np.abs(p(a) - p(b))) for p in (np.real, np.imag)]
        error = np.hypot(*parts)
    error = np.where(
        np.isnan(a) | np.isnan(b), np.where(np.isnan(a) & np.isnan(b), 0, np.inf), error
    )
    return np.where(error > allowed, error, 0)


def type_difference(ours: Array, theirs: Array) -> str | None:
    if (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape):
        return None
    return f"is {ours.dtype}{list(ours.shape)}, but JAX's is {theirs.dtype}{list(theirs.shape)}"


def describe(ours: Array, theirs: Array, errors: Array) -> str:
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    amount = f", off by {errors[worst]:.3g}" if np.isfinite(errors[worst]) else ""
    return (
        f"differs in {np.count_nonzero(errors)} of {errors.size} elements; the worst, at "
        f"{[int(i) for i in worst]}, is {ours[worst]!s}, but JAX's is {theirs[worst]!s}{amount}"
    )


def agree(ours: Array, theirs: Array, tolerance: Tolerance) -> bool:
    """The plain comparison, without any second opinion."""
    return not type_difference(ours, theirs) and not (
        disagreement(ours, theirs, tolerance.allowed(theirs)).any()
    )
