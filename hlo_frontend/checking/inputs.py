"""Seeded random arguments, for a check that is given none."""

from collections.abc import Sequence

import numpy as np

from conversion.execute.arrays import Array, dtype_of
from typeconv import DYNAMIC, ComplexType, FloatType, Type

_DYNAMIC_SIZE = 6


def random_inputs(types: Sequence[Type], seed: int = 0) -> list[Array]:
    """Floats are standard normal. Integers are small, so that most are valid indices and counts."""
    rng = np.random.default_rng(seed)

    def draw(type: Type) -> Array:
        shape = [_DYNAMIC_SIZE if size == DYNAMIC else size for size in type.shape]
        if isinstance(type.element, ComplexType):
            return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape))
        if isinstance(type.element, FloatType):
            return rng.standard_normal(shape)
        return rng.integers(0, min(8, 2**type.width), shape)

    return [draw(type).astype(dtype_of(type.element)) for type in types]
