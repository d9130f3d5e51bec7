"""What a program takes and gives, and the check of its arguments."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from attrs import frozen

from conversion.diagnostics.errors import ExecutionError
from conversion.runtime.arrays import Array, dtype_named, dtype_of
from typeconv import DYNAMIC, MemRefType, Shape, Type, compatible_shapes


class ArraySpec(NamedTuple):
    type: str  # as MLIR spells it
    dtype_name: str
    shape: Shape
    name: str = ""
    is_buffer: bool = False  # an argument that is a memref, whose caller sees what is written
    is_donated: bool = False  # an argument that the program may overwrite
    in_argument: int | None = None  # the donated argument in whose memory a result is

    @staticmethod
    def of(type: Type, name: str = "") -> "ArraySpec":
        dtype_name, is_buffer = dtype_of(type.element).name, isinstance(type, MemRefType)
        return ArraySpec(str(type), dtype_name, type.shape, name, is_buffer)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(self.dtype_name)

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def is_preallocated(self) -> bool:
        """Whether the caller gives the memory for such a result."""
        return self.is_static and self.in_argument is None

    def checked(self, position: int, argument: Any) -> Array:
        """The argument as a row-major array of this type, copied only if it must be."""
        try:
            return self._converted(position, argument)
        except ExecutionError as error:
            if not self.name:
                raise
            raise ExecutionError(f"{error.diagnostics[0].message} (it is {self.name})") from None

    def _converted(self, position: int, argument: Any) -> Array:
        dtype, which = self.dtype, f"argument {position}"
        try:
            is_plain = isinstance(argument, _PYTHON)
            array = _from_python(argument, dtype) if is_plain else np.asarray(argument)
        except (OverflowError, TypeError, ValueError) as error:
            raise ExecutionError(f"{which} is not a {self.type}: {error}") from None
        if array.dtype != dtype and array.dtype == f"V{dtype.itemsize}":
            array = array.view(dtype)  # an `.npy` file holds bfloat16 and its kin as raw bytes
        if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
            raise ExecutionError(
                f"{which} has dtype {array.dtype}, but must have {dtype}, as {self.type}"
            )
        if array.shape != self.shape and not compatible_shapes(array.shape, self.shape):
            raise ExecutionError(f"{which} has shape {array.shape}, which does not fit {self.type}")
        if array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype:
            return array
        if self.is_buffer:
            raise ExecutionError(f"{which} may be written, so it must be contiguous and row-major")
        try:
            return np.array(array, dtype, order="C")
        except MemoryError:
            raise ExecutionError(f"there is not enough memory for a copy of {which}") from None


_PYTHON = bool, int, float, complex, list, tuple


def _from_python(argument: Any, dtype: np.dtype[Any]) -> Array:
    """Converts Python numbers, which have no width, to `dtype` if they are of a fitting kind."""
    plain = np.asarray(argument)
    if isinstance(argument, np.generic) or (plain.dtype.kind == "f" and "int" in dtype.name):
        return plain
    return plain if dtype.kind == "b" else np.asarray(argument, dtype)


@frozen(slots=False)
class Signature:
    name: str
    arguments: tuple[ArraySpec, ...]
    results: tuple[ArraySpec, ...]

    def checked(self, arguments: Sequence[Any]) -> list[Array]:
        if len(arguments) != len(self.arguments):
            raise ExecutionError(
                f"@{self.name} takes {len(self.arguments)} arguments, but got {len(arguments)}"
            )
        return [
            x
            if x.__class__ is np.ndarray
            and x.dtype is dtype
            and x.shape == shape
            and x.flags.carray
            else self.arguments[position].checked(position, x)
            for x, (position, dtype, shape) in zip(arguments, self._exact, strict=True)
        ]

    def with_shapes(self, error: ExecutionError, arrays: Sequence[Array]) -> ExecutionError:
        """Adds the arguments' shapes to an error of a run, if the signature has dynamic sizes."""
        if not all(spec.is_static for spec in self.arguments):
            note = f"the arguments have shapes {', '.join(str(x.shape) for x in arrays)}"
            last = error.diagnostics.pop()
            error.diagnostics.append(last._replace(notes=(*last.notes, note)))
        return error

    @cached_property
    def _exact(self) -> list[tuple[int, np.dtype[Any], Shape]]:
        return [(position, x.dtype, x.shape) for position, x in enumerate(self.arguments)]
