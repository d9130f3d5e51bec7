"""Memory for large results. Touching fresh pages can take longer than computing what goes there."""

import weakref
from math import prod

import numpy as np

from conversion.runtime.arrays import Array
from conversion.runtime.signature import ArraySpec

SMALLEST_BYTES = 1 << 17
"""The smallest result worth recycling. The C library reuses smaller blocks itself."""

_ALIGNMENT = 64


class Lent:
    """Lends memory to NumPy, which keeps this object alive for as long as any view of it lives."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1",
        }  # fmt: skip


class Recycler:
    """Gives arrays for one result. It keeps the memory of one that its caller has dropped."""

    def __init__(self, spec: ArraySpec) -> None:
        self._spec, self._size = spec, prod(spec.shape) * spec.dtype.itemsize
        self._spare: dict[None, Array] = {}  # a dict, since its `pop` and its store are atomic

    def __call__(self) -> Array:
        memory = self._spare.pop(None, None)
        if memory is None:
            memory = np.empty(self._size + _ALIGNMENT, np.uint8)
        lent = Lent(-(-memory.ctypes.data // _ALIGNMENT) * _ALIGNMENT, self._size)
        weakref.finalize(lent, _keep, weakref.ref(self), memory).atexit = False
        return np.asarray(lent).view(self._spec.dtype).reshape(self._spec.shape)


def _keep(recycler: "weakref.ref[Recycler]", memory: Array) -> None:
    if (alive := recycler()) is not None:
        alive._spare[None] = memory
