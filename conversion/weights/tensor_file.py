"""Safetensors files.

The `safetensors` package writes and validates them, but would copy on reading, so we map them
ourselves.
"""

import json
import mmap
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from conversion.ir import Error
from conversion.runtime.arrays import Array, dtype_named

_DTYPES = {
    "BOOL": "bool", "BF16": "bfloat16", "C64": "complex64",
    **{f"F{width}": f"float{width}" for width in (16, 32, 64)},
    **{f"I{width}": f"int{width}" for width in (8, 16, 32, 64)},
    **{f"U{width}": f"uint{width}" for width in (8, 16, 32, 64)},
    "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz",
}  # fmt: skip
_LENGTH_BYTES = 8


def as_stored(array: Array) -> Array:
    """An array in a dtype that safetensors has.

    A complex128 becomes a pair of f64, and other missing types become bytes.
    """
    if array.dtype == np.complex128:
        return array[..., None].view(np.float64)
    return array if array.dtype.name in _DTYPES.values() else array.view(np.uint8)


def write_tensors(tensors: Mapping[str, Array], path: Path, metadata: dict[str, str]) -> None:
    try:
        save_file(dict(tensors), path, metadata)
    except SafetensorError as error:
        raise OSError(0, str(error)) from None


class TensorFile:
    """A mapped safetensors file. Its arrays are read-only views of the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._start = _LENGTH_BYTES + int.from_bytes(self._bytes[:_LENGTH_BYTES], "little")
            self._entries: dict[str, Any] = {**json.loads(self._bytes[_LENGTH_BYTES : self._start])}
            self.metadata: dict[str, str] = {**(self._entries.pop("__metadata__", None) or {})}
        except OSError as error:
            raise Error(f"cannot read {path}: {error.strerror}") from None
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise Error(f"{path} is damaged, or is not a safetensors file") from None

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def tensor(self, name: str) -> Array:
        if name not in self._entries:
            raise Error(f"{self.path} has no tensor '{name}'")
        which, entry = f"the tensor '{name}' in {self.path}", self._entries[name]
        try:
            if entry["dtype"] not in _DTYPES:
                raise Error(f"{which} has the dtype {entry['dtype']}, which is not supported")
            dtype, (begin, end) = dtype_named(_DTYPES[entry["dtype"]]), entry["data_offsets"]
            if self._start + end > len(self._bytes):
                raise Error(f"{which} is cut short")
            count = prod(entry["shape"])
            if begin < 0 or end - begin != count * dtype.itemsize:
                raise ValueError("its size does not fit its shape")
            array = np.frombuffer(self._bytes, dtype, count, self._start + begin)
            return array.reshape(entry["shape"]) if array.flags.aligned else _copy(array, entry)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise Error(f"the header's entry for {which} is damaged") from None

    def validate(self) -> None:
        """Checks the file as a whole, for faults such as tensors that overlap."""
        try:
            with safe_open(self.path, "numpy"):
                pass
        except (SafetensorError, OSError) as error:
            raise Error(f"{self.path} is damaged: {error}") from None


def _copy(array: Array, entry: Mapping[str, Any]) -> Array:
    aligned: Array = array.copy().reshape(entry["shape"])
    aligned.flags.writeable = False
    return aligned
