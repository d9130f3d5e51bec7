"""Decides between our results and JAX's by a run of the module in f64, on XLA."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from conversion.dialects.builtin import Module
from conversion.runtime.arrays import Array
from hlo_frontend.checking import progress
from hlo_frontend.checking.compare import RTOL, distance, magnitudes, precision_of, rounding_of
from hlo_frontend.checking.for_xla import as_xla_reads
from hlo_frontend.checking.fragments import Fragment
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.perturbation import perturb
from hlo_frontend.checking.static_shapes import with_static_shapes
from hlo_frontend.checking.widening import widen
from hlo_frontend.source import entry_of

Oracle = Callable[[Module, Sequence[Array]], list[Array]]

FACTOR = 4
"""Our error may be so many times JAX's."""

FACTOR_WITHOUT_16_BITS = 16
"""Without 16-bit floats, errors come from the order of long sums, and vary more."""

_ROUNDING_AT_MOST = {"float64": 1e-2, "float32": 1e-2, "float16": 2.0**-3, "bfloat16": 2.0**-2}
"""As a share of the largest element. A greater error of JAX's is not rounding, and excuses nothing.

It comes from a discontinuity, such as a comparison that goes the other way in f64.
"""

_ENOUGH_SAMPLES = 32
_FAR_WORSE = 100
_DRAWS = 3
_BINADES, _FRACTION_BITS = 2048, 52  # of an f64


class Ruling(NamedTuple):
    wrong: Array  # for each element
    errors: str  # a clause that gives both
    xla_differs: bool = False
    jax_is_right: bool = False  # at each element where we are wrong


class _Side(NamedTuple):
    values: Array
    errors: Array


class Referee:
    def __init__(self, module: Module, inputs: Sequence[Array], oracle: Oracle) -> None:
        self._module, self._inputs, self._oracle = module, inputs, oracle
        self._factor = FACTOR_WITHOUT_16_BITS
        self._responses: dict[bool, list[Array]] = {}

    @np.errstate(over="ignore")  # errors near the largest f64
    def ruling(self, i: int, ours: Array, theirs: Array, disputed: Array) -> Ruling:
        """On the elements of result `i` that fail the plain comparison."""
        precise = self._precise
        if isinstance(precise, OracleError):
            return Ruling(disputed, f"there is no referee: {precise.diagnostics[0].message}")
        exact = theirs if precise is None else _in_range(precise[i], theirs)
        if exact.shape != theirs.shape:
            return Ruling(disputed, "a run in f64 gives another shape")
        our_errors, their_errors = distance(ours, exact), distance(theirs, exact)
        our_worst, their_worst = our_errors.max(), their_errors.max()
        errors = f"against a run in f64, our largest error is {our_worst:.3g}"
        errors += f" and JAX's is {their_worst:.3g}"
        if precision_of(theirs) not in RTOL:
            wrong = disputed & (our_errors > 0)
            return Ruling(wrong, "" if precise is None else errors, not our_worst)
        plain = rounding_of(exact[disputed], theirs.dtype)
        sides = _Side(ours, our_errors), _Side(theirs, their_errors)
        allowed = self._factor * _errors_of_jax(*sides, exact, disputed, self._factor)
        wrong, jax_is_off = np.zeros_like(disputed), np.zeros_like(disputed)
        wrong[disputed] = our_errors[disputed] > np.maximum(plain, allowed)
        jax_is_off[disputed] = their_errors[disputed] > plain
        is_open = wrong.any() and not _is_gross(our_worst, their_worst, exact, theirs.dtype)
        if is_open and (response := self._response(i, theirs)) is not None:
            wrong &= our_errors > FACTOR * response
            if precise is None:
                errors = f"we are up to {our_worst:.3g} from JAX, and rounding can move the"
                errors += f" result by {response.max():.3g}"
        elif precise is None:
            errors = ""
        is_wider = precision_of(theirs) != "float64"  # or it flushes the same numbers as JAX
        jax_is_right = precise is not None and is_wider and not jax_is_off[wrong].any()
        return Ruling(wrong, errors, their_worst > _FAR_WORSE * our_worst, jax_is_right)

    @cached_property
    def _precise(self) -> list[Array] | OracleError | None:
        """None if the module has no float narrower than f64: then JAX's own run stands in."""
        wide = as_xla_reads(self._module)
        if not (old_types := widen(wide)):
            return None
        if any(type.width == 16 for type in old_types.values()):
            self._factor = FACTOR
        progress.report("running the referee, in f64")
        try:
            return self._oracle(wide, self._inputs)
        except OracleError as error:
            return error

    def _response(self, i: int, like: Array) -> Array | None:
        """How far each element moves when each op makes a rounding error."""
        is_f64 = precision_of(like) == "float64"
        if is_f64 not in self._responses:
            self._responses[is_f64] = []
            with suppress(OracleError):
                self._responses[is_f64] = self._measured_responses(is_f64=is_f64)
        responses = self._responses[is_f64]
        return responses[i] if responses and responses[i].shape == like.shape else None

    def _measured_responses(self, *, is_f64: bool) -> list[Array]:
        """Compares two runs with the same faint noise, the second twice as strong.

        Both lie on the same side of any discontinuity, so their difference is the response to
        first order. A step of `floor` then excuses nothing.
        """
        progress.report("measuring how rounding moves the results")
        noisy = Fragment.whole(with_static_shapes(self._module, self._inputs)).home
        tables = perturb(entry_of(noisy), widen(noisy))
        if not tables:
            return []
        largest = max(table.noise for table in tables)
        strength = min(2.0**10, 2.0**-14 / largest) if is_f64 else 2.0**-32 / largest

        def run(factor: float, seed: int) -> list[Array]:
            return self._oracle(noisy, [*self._inputs, *(x.drawn(seed, factor) for x in tables)])

        def response(seed: int) -> list[Array]:
            pairs = zip(run(strength, seed), run(2 * strength, seed), strict=True)
            return [
                magnitudes(distance(a, b)) / strength if a.shape == b.shape else np.zeros(a.shape)
                for a, b in pairs
            ]

        return [np.max(each, axis=0) for each in zip(*map(response, range(_DRAWS)), strict=True)]


def _in_range(precise: Array, like: Array) -> Array:
    """With an infinity for each value that overflows the result's own type."""
    if precise.dtype == like.dtype:
        return precise
    with np.errstate(all="ignore"):
        rounded = precise.astype(like.dtype)
    return precise if np.isfinite(rounded).all() else np.where(np.isinf(rounded), rounded, precise)


def _is_gross(our_worst: float, their_worst: float, exact: Array, dtype: np.dtype[Any]) -> bool:
    """JAX gets many elements right, so the program is too well-conditioned to explain our error."""
    allowed = rounding_of(np.asarray(magnitudes(exact).max()), dtype)
    is_sample = np.count_nonzero(exact) >= _ENOUGH_SAMPLES
    return bool(is_sample and 0 < their_worst <= allowed < our_worst / FACTOR**2)


def _errors_of_jax(ours: _Side, theirs: _Side, exact: Array, disputed: Array, factor: int) -> Array:
    """For each disputed element, JAX's largest error there or at any element that is no larger.

    One error may be small by luck, so the other elements count too. Larger ones count only where
    JAX itself fails the plain comparison with the referee.
    """
    sizes, precision = magnitudes(exact).ravel(), precision_of(theirs.values)
    errors, at = theirs.errors.ravel(), np.flatnonzero(disputed)
    own = np.where(errors <= _ROUNDING_AT_MOST[precision] * sizes.max(), errors, 0)
    if own.size >= _ENOUGH_SAMPLES and _is_worse_overall(ours.errors, theirs.errors, factor):
        return np.asarray(own[at])
    # An error that we share, such as that of a comparison in bf16, says nothing of the noise.
    is_sample = (own > 0) & (distance(ours.values, theirs.values).ravel() >= own / FACTOR)
    np.maximum(sizes, magnitudes(theirs.values).ravel(), out=sizes)
    binades = sizes.view(np.int64) >> _FRACTION_BITS
    sampled, largest = binades[is_sample], np.zeros(_BINADES)
    np.maximum.at(largest, sampled, own[is_sample])
    enough = np.searchsorted(np.cumsum(np.bincount(sampled)), min(_ENOUGH_SAMPLES, len(sampled)))
    own, sizes, binades = own[at], sizes[at], binades[at]
    rounding = max(RTOL[precision], FACTOR * float(ml_dtypes.finfo(theirs.values.dtype).eps))
    binades[(binades < enough) & (own > rounding * sizes)] = enough
    return np.asarray(np.maximum(own, np.maximum.accumulate(largest)[binades]))


def _is_worse_overall(ours: Array, theirs: Array, factor: int) -> bool:
    """Compares two arrays of errors in the 2-norm, where both are finite."""
    if not np.isfinite(ours.max() + theirs.max()):
        is_finite = np.isfinite(ours) & np.isfinite(theirs)
        ours, theirs = ours[is_finite], theirs[is_finite]
    return bool(np.linalg.norm(ours) > factor * np.linalg.norm(theirs))
