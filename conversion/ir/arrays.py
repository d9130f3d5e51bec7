"""A dense attribute as NumPy's array."""

import numpy as np

from conversion.ir.attributes import DenseElements
from conversion.runtime.arrays import Array, dtype_of


def array_of(dense: DenseElements) -> Array:
    """A read-only NumPy view of a constant. That of a splat takes no memory."""
    elements = np.frombuffer(dense.data, dtype_of(dense.type.element))
    if dense.is_splat:
        return np.broadcast_to(elements.reshape(()), dense.type.shape)
    return elements.reshape(dense.type.shape)
