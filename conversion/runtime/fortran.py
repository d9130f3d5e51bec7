"""Calls one of SciPy's LAPACK functions on each matrix of a batch, with no Python between calls."""

import ctypes
from collections import deque
from collections.abc import Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cython_lapack

from conversion.runtime.arrays import Array

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

WORK = object()
"""Stands for the arguments `work` and `lwork`. The function is asked how much it wants."""


class Shared(NamedTuple):
    """An array that all the calls get whole."""

    array: Array


class Batch:
    """A copy of some matrices, for LAPACK to work on."""

    def __init__(self, matrices: Array) -> None:
        self.count, self.rows, self.columns = matrices.shape
        self.dtype, self.real = matrices.dtype, matrices.real.dtype
        self.is_complex = self.dtype.kind == "c"
        self.a = self.copy_of(matrices)
        self.info = self.new(dtype=np.int32)
        self._not_finite: Any = np.zeros(self.count, bool)

    def new(self, *shape: int, dtype: Any = None) -> Array:
        """An array of zeros for each matrix, in column-major order."""
        stored = np.zeros((self.count, *shape[::-1]), dtype or self.dtype)
        return stored.mT if len(shape) == 2 else stored

    def copy_of(self, matrices: Array) -> Array:
        return matrices.mT.copy().mT

    def real_work(self, size: int) -> list[Shared]:
        """The argument `rwork`, which only a complex function has."""
        return [Shared(np.empty(size + 1, self.real))] * self.is_complex

    def skip_what_is_not_finite(self) -> None:
        """Zeroes each matrix that is not finite, and marks it as failed.

        LAPACK's iterations would loop or complain on it.
        """
        self._not_finite = ~np.isfinite(self.a).all(axis=(1, 2))
        self.a[self._not_finite] = 0

    def with_info(self, values: Array, *others: Array) -> Sequence[Array]:
        """Gives `values`, `info` and the other results, with NaN for each matrix that failed."""
        failed = self._not_finite | (self.info != 0)
        for result in (values, *others):
            result[failed] = complex(np.nan, np.nan) if result.dtype.kind == "c" else np.nan
        return values, failed, *others

    def call(self, names: str, *arguments: Any) -> None:
        """Calls a LAPACK function on each matrix.

        `names` has the real function's name, then the complex one's if that differs. A matrix
        stands for itself and its leading dimension. `info` is added at the end.
        """
        name = _PREFIXES[self.dtype.char] + names.split()[-self.is_complex]
        wanted = np.zeros(1, self.dtype)
        if self.count:
            _repeat(name, 1, self._spelled(arguments, wanted, -1))
            size = int(wanted[0].real * (1 + 2**-20)) + 1  # a float32 may have rounded it down
            _repeat(name, self.count, self._spelled(arguments, np.empty(size, self.dtype), size))

    def _spelled(self, arguments: Sequence[Any], work: Array, size: int) -> list[Any]:
        spelled: list[Any] = []
        for x in (*arguments, self.info):
            if x is WORK:
                spelled += Shared(work), size
            else:
                spelled += [x, max(x.shape[1], 1)] if getattr(x, "ndim", 0) == 3 else [x]
        return spelled


def _repeat(name: str, times: int, arguments: Sequence[Any]) -> None:
    capsule = cython_lapack.__pyx_capi__[name]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))
    function = signature(_capsule_pointer(capsule, _capsule_name(capsule)))
    arrays = list(map(_in_memory, arguments))
    addresses = (count(array.ctypes.data, step) for array, step in arrays)
    deque(islice(map(function, *addresses), times), maxlen=0)


def _in_memory(argument: Any) -> tuple[Array, int]:
    """An argument as an array, since Fortran takes addresses, and its step from call to call."""
    if isinstance(argument, np.ndarray):
        return argument, argument.strides[0]
    if isinstance(argument, Shared):
        return argument.array, 0
    return np.array([argument], "S1" if isinstance(argument, str) else np.int32), 0
