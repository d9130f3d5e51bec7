"""The plain comparison of two results, element by element."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from attrs import frozen

from conversion.ir import Error
from conversion.runtime.arrays import Array

RTOL = {"float64": 1e-9, "float32": 1e-4, "float16": 2.0**-8, "bfloat16": 2.0**-6}
"""Narrower floats must be equal."""


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name or dtype.kind == "c"


def precision_of(array: Array) -> str:
    return str(array.real.dtype.name if array.dtype.kind == "c" else array.dtype.name)


def widest(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, copy=False)


def magnitudes(array: Array) -> Array:
    """The absolute values in f64, with 0 for NaN and infinities."""
    is_native = array.dtype in (np.float32, np.float64)  # these are widened without a copy
    sizes = np.asarray(np.abs(array, dtype=np.float64) if is_native else np.abs(widest(array)))
    sizes[~np.isfinite(sizes)] = 0
    return sizes


def _typical(array: Array) -> float:
    """The median of the different magnitudes, so that neither outliers nor a mask set it."""
    sizes = np.unique(magnitudes(array))
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 0.0


@frozen
class Tolerance:
    """`|ours - theirs| <= atol + rtol * |theirs|`.

    By default `rtol` follows the precision and there is no `atol`, so that a small element must be
    as right as a large one. With only `rtol` given, `atol` is that times the typical element.
    """

    rtol: float | None = None
    atol: float | None = None

    def __attrs_post_init__(self) -> None:
        if not all(x is None or 0 <= x < np.inf for x in (self.rtol, self.atol)):
            raise Error("a tolerance must be a finite number, and not negative")

    @property
    def is_default(self) -> bool:
        return self.rtol is None and self.atol is None

    def allowed(self, theirs: Array) -> Array | float:
        if not is_inexact(theirs.dtype):
            return 0
        if self.is_default:
            return rounding_of(theirs, theirs.dtype)
        rtol = RTOL.get(precision_of(theirs), 0.0) if self.rtol is None else self.rtol
        atol = rtol * min(1, _typical(theirs)) if self.atol is None else self.atol
        return atol + rtol * magnitudes(theirs)


def rounding_of(values: Array, dtype: np.dtype[Any]) -> Array:
    """What the default tolerance allows for these values, in a result of that type."""
    info = ml_dtypes.finfo(dtype)
    sizes = np.maximum(magnitudes(values), float(info.smallest_normal))
    return np.asarray(RTOL.get(info.dtype.name, 0.0) * sizes)


def is_all_nan(array: Array) -> bool:
    """Whether it has NaNs and otherwise only zeros, as a failed Cholesky factor has."""
    return is_inexact(array.dtype) and bool(np.isnan(array).any()) and not magnitudes(array).any()


def distance(ours: Array, theirs: Array) -> Array:
    """`|ours - theirs|` in f64. Two NaNs are 0 apart, and a NaN is infinitely far from a number."""
    if not is_inexact(ours.dtype):
        return np.where(ours == theirs, 0, np.maximum(np.abs(widest(ours) - widest(theirs)), 1))
    with np.errstate(all="ignore"):
        errors = ours.astype(np.complex128 if ours.dtype.kind == "c" else np.float64)
        errors -= theirs if theirs.dtype == np.float32 else widest(theirs)
        errors = np.asarray(np.abs(errors, out=None if errors.dtype.kind == "c" else errors))
        if not np.isfinite(errors.max(initial=0)):
            odd = ~np.isfinite(errors)
            a, b = widest(ours[odd]), widest(theirs[odd])
            parts = [np.where(p(a) == p(b), 0, np.abs(p(a) - p(b))) for p in (np.real, np.imag)]
            between_nans = np.where(np.isnan(a) & np.isnan(b), 0, np.inf)
            errors[odd] = np.where(np.isnan(a) | np.isnan(b), between_nans, np.hypot(*parts))
    return errors


def differs(ours: Array, theirs: Array, tolerance: Tolerance) -> Array:
    """For each element, whether it is off by more than is allowed."""
    if not tolerance.is_default or theirs.dtype != np.float32:
        return np.asarray(distance(ours, theirs) > tolerance.allowed(theirs))
    with np.errstate(all="ignore"):  # most of a large result is settled without widening it
        doubtful = np.asarray(~(np.abs(ours - theirs) < np.abs(theirs) * (RTOL["float32"] / 2)))
    ours, theirs = ours[doubtful], theirs[doubtful]
    doubtful[doubtful.copy()] = distance(ours, theirs) > tolerance.allowed(theirs)
    return doubtful


def underflows_in_xla(ours: Array, theirs: Array) -> Array:
    """Where JAX has 0 for a barely normal number, which a step in XLA's own formula has halved."""
    if precision_of(theirs) not in ("bfloat16", "float32", "float64"):
        return np.zeros(theirs.shape, bool)
    barely_normal = 4 * float(ml_dtypes.finfo(theirs.dtype).smallest_normal)
    return np.asarray((theirs == 0) & (np.abs(widest(ours)) <= barely_normal))


def type_difference(ours: Array, theirs: Array) -> str | None:
    if (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape):
        return None
    return f"is {ours.dtype}{list(ours.shape)}, but JAX's is {theirs.dtype}{list(theirs.shape)}"


def describe(ours: Array, theirs: Array, wrong: Array) -> str:
    errors = np.where(wrong, distance(ours, theirs), 0)
    worst = np.unravel_index(np.argmax(errors), errors.shape)
    amount = f", off by {errors[worst]:.3g}" if np.isfinite(errors[worst]) else ""
    return (
        f"differs in {np.count_nonzero(wrong)} of {errors.size} elements; the worst, at "
        f"{[int(i) for i in worst]}, is {ours[worst]!s}, but JAX's is {theirs[worst]!s}{amount}"
    )


def agree(ours: Array, theirs: Array, tolerance: Tolerance) -> bool:
    """The plain comparison, without the referee."""
    return not type_difference(ours, theirs) and not differs(ours, theirs, tolerance).any()


def agree_roughly(ours: Array, theirs: Array) -> bool:
    """Also allows small elements an error beside the typical one, where no referee is at hand."""
    return agree(ours, theirs, Tolerance(2 * RTOL.get(precision_of(theirs), 0.0)))
