"""Seeded random arguments, for a check that is given none."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from conversion.engines.program import Program
from conversion.ir import Error, ExecutionError
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.checking.compare import is_inexact, widest
from typeconv import DYNAMIC, ComplexType, FloatType, Type

_DYNAMIC_SIZES = 6, 8, 7, 24, 1, 120


def random_inputs(
    types: Sequence[Type], seed: int = 0, dynamic_size: int = _DYNAMIC_SIZES[0]
) -> list[Array]:
    """Floats are standard normal. Integers are small, so that most are valid indices and counts."""
    if seed < 0:
        raise Error("the seed must not be negative")
    rng = np.random.default_rng(seed)

    def draw(type: Type) -> Array:
        shape = [dynamic_size if size == DYNAMIC else size for size in type.shape]
        if isinstance(type.element, ComplexType):
            return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape))
        if isinstance(type.element, FloatType):
            return rng.standard_normal(shape)
        return rng.integers(0, min(8, 2**type.width), shape)

    return [draw(type).astype(dtype_of(type.element)) for type in types]


def accepted_inputs(program: Program, seed: int, types: Sequence[Type] = ()) -> list[Array]:
    """Tries a few dynamic sizes, since a symbolic shape may have constraints."""
    types = types or program.signature.inputs
    for size in () if all(type.is_static for type in types) else _DYNAMIC_SIZES:
        with suppress(ExecutionError):
            program(*(inputs := random_inputs(types, seed, size)))
            return inputs
    return random_inputs(types, seed)


def tamed(x: Array) -> Array:
    """Floats between 0 and 1, where most functions are defined; matrices positive definite too."""
    if not is_inexact(x.dtype):
        return x
    inside = 1 / (1 + np.exp(-widest(x).real))
    if x.ndim >= 2 and x.shape[-1] == x.shape[-2] > 0:
        inside = (np.eye(x.shape[-1]) + inside @ inside.swapaxes(-1, -2) / x.shape[-1]) / 2
    return np.asarray(inside).astype(x.dtype)
