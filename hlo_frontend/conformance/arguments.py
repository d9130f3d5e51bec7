"""The arguments of the catalogue's calls. A parameter's name says what it gets.

`n` is the size that changes: it is 0 in the empty case, and a variable in the symbolic one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import ml_dtypes
import numpy as np

from conversion.runtime.arrays import Array
from hlo_frontend.checking.compare import is_inexact

SIZE = 5


class Draw(NamedTuple):
    rng: np.random.Generator
    dtype: np.dtype[Any]
    n: int = SIZE
    is_scalar: bool = False
    is_special: bool = False

    @property
    def any_shape(self) -> tuple[int, ...]:
        return () if self.is_scalar else (self.n, 3)

    def ordinary(self, *shape: int) -> Array:
        if not is_inexact(self.dtype):
            low, high = {"b": (0, 2), "u": (0, 10)}.get(self.dtype.kind, (-9, 10))
            return np.asarray(self.rng.integers(low, high, shape))
        real, imag = self.rng.standard_normal((2, *shape)) * 1.5
        return np.asarray(real + 1j * imag if self.dtype.kind == "c" else real)

    def mixed(self, *shape: int) -> Array:
        """Ordinary values or, if `is_special`, mostly edge cases such as 0, infinity and NaN."""
        values = self.ordinary(*shape).astype(self.dtype)
        if not self.is_special:
            return values
        special = self.rng.choice(_special_values(self.dtype), shape)
        return np.where(self.rng.random(shape) < 0.75, special, values)

    def between(self, low: float, high: float) -> Array:
        return self.rng.uniform(low, high, self.any_shape)

    def square(self) -> Array:
        """A well-conditioned matrix, with its large elements off the diagonal to force pivoting."""
        small, shifted = self.ordinary(self.n, self.n), np.roll(np.eye(self.n), 1, axis=0)
        if self.dtype.kind == "b":  # none can be large, so a triangle keeps it from being singular
            small = np.roll(np.triu(small, 1), 1, axis=0)
        return small + 12 * shifted

    def positive_definite(self) -> Array:
        root = self.ordinary(self.n, self.n)
        return np.asarray(root @ root.conj().T + 4 * np.eye(self.n))


def _special_values(dtype: np.dtype[Any]) -> Array:
    """The edge cases of a dtype.

    Complex ones are finite, since XLA's results for the others change from release to release.
    """
    if dtype.kind == "c":
        return np.array([0, 1, -1, 1j, -1j, -2.5, 2.5, 2.5j, 1e-3 + 1e-3j, 20 - 20j], dtype)
    if is_inexact(dtype):
        tiny = float(ml_dtypes.finfo(dtype).smallest_normal)
        return np.array([0, -0.0, 1, -1, 0.5, -2.5, 100, tiny, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = ml_dtypes.iinfo(dtype)
    return np.array(
        [0, 1, max(-1, limits.min), min(limits.bits, limits.max), limits.min, limits.max], dtype
    )


TYPED: dict[str, Callable[[Draw], Array]] = {
    "x": lambda d: d.mixed(*d.any_shape),
    "positive": lambda d: d.between(1, 6),
    "fraction": lambda d: d.between(0.05, 0.95),
    "scalar": lambda d: d.mixed(),
    "v": lambda d: d.mixed(d.n),
    "short": lambda d: d.mixed(3),
    "smooth": lambda d: d.ordinary(d.n),
    "ascending": lambda d: np.sort(d.rng.permutation(4 * d.n)[: d.n]) * 0.5,
    "m": lambda d: d.mixed(d.n, 3),
    "wide": lambda d: d.mixed(3, d.n),
    "tall": lambda d: d.ordinary(d.n, 3),
    "cube": lambda d: d.mixed(d.n, 3, 4),
    "square": Draw.square,
    "definite": Draw.positive_definite,
    "signal": lambda d: d.ordinary(d.n, 32),
    "image": lambda d: d.ordinary(d.n, 4, 6, 7),
    "kernel": lambda d: d.ordinary(6, 4, 3, 2),
}
"""Arrays of the dtype under test."""

FIXED: dict[str, Callable[[Draw], Any]] = {
    "mask": lambda d: np.asarray(d.rng.random(d.any_shape) < 0.5),
    "flags": lambda d: d.rng.random(d.n) < 0.5,
    "i": lambda d: d.rng.integers(0, 3, d.n, np.int32),
    "stray": lambda d: np.resize(np.array([1, -1, 7, 1, -9], np.int32), d.n),
    "places": lambda d: d.rng.integers(0, 3, (d.n, 3), np.int32),
    "k": lambda d: np.asarray(d.rng.integers(-2, 7), np.int32),
    "key": lambda d: jax.random.key(int(d.rng.integers(2**31))),
}


def kind_of(parameter: str) -> str:
    """A parameter's name without its trailing digits: `x2` is drawn like `x`."""
    return parameter.rstrip("0123456789")


def argument(parameter: str, draw: Draw) -> Any:
    kind = kind_of(parameter)
    return FIXED[kind](draw) if kind in FIXED else np.asarray(TYPED[kind](draw)).astype(draw.dtype)
