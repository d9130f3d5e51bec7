"""Seeded random arguments, for a check that is given none."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from conversion.execute.arrays import Array, dtype_of
from conversion.execute.program import Program
from conversion.ir import ExecutionError
from typeconv import DYNAMIC, ComplexType, FloatType, Type

_DYNAMIC_SIZES = 6, 8, 7, 24, 1, 120


def random_inputs(
    types: Sequence[Type], seed: int = 0, dynamic_size: int = _DYNAMIC_SIZES[0]
) -> list[Array]:
    """Floats are standard normal. Integers are small, so that most are valid indices and counts."""
    rng = np.random.default_rng(seed)

    def draw(type: Type) -> Array:
        shape = [dynamic_size if size == DYNAMIC else size for size in type.shape]
        if isinstance(type.element, ComplexType):
            return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape))
        if isinstance(type.element, FloatType):
            return rng.standard_normal(shape)
        return rng.integers(0, min(8, 2**type.width), shape)

    return [draw(type).astype(dtype_of(type.element)) for type in types]


def accepted_inputs(program: Program, seed: int) -> list[Array]:
    """Tries a few dynamic sizes, since a symbolic shape may have constraints."""
    types = program.signature.inputs
    for size in () if all(type.is_static for type in types) else _DYNAMIC_SIZES:
        with suppress(ExecutionError):
            program(*(inputs := random_inputs(types, seed, size)))
            return inputs
    return random_inputs(types, seed)
