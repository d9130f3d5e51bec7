"""Keeps what LLVM gives, such as Artifacts, in the folder that `HLO_FRONTEND_CACHE` names.

An entry is the SHA-256 of its key and its contents, then the pickled value. It holds machine
code, so the folder must be as trusted as the program itself.
"""

import os
import pickle
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from conversion.runtime.arrays import Array, dtype_named

CACHE_VARIABLE = "HLO_FRONTEND_CACHE"
_DIGEST_BYTES = 32

T = TypeVar("T")
Weights = Sequence[bytes | memoryview]


def cached(
    kind: str,
    key: Callable[[], str],
    generate: Callable[[], T],
    weights: Callable[[], Weights] = tuple,
) -> T:
    """Loads a value from the cache, or generates and stores it.

    `key` gives hexadecimal digits that cover all that `generate` depends on. That includes the
    `weights`, so an entry only says which of them its constants are.
    """
    folder = os.environ.get(CACHE_VARIABLE)
    if not folder:
        return generate()
    path = Path(folder).expanduser() / f"{key()}.{kind}"
    value: T | None = _read(path, weights())
    if value is None:
        value = generate()
        try:
            _write(path, value, weights())
        except OSError as error:
            warnings.warn(f"cannot keep the program in {folder}: {error.strerror}", stacklevel=1)
    return value


def _digest(path: Path, contents: bytes | memoryview) -> bytes:
    digest = sha256(path.stem.encode())
    digest.update(contents)
    return digest.digest()


def _read(path: Path, weights: Weights) -> Any:
    with suppress(OSError):
        entry = memoryview(path.read_bytes())
        if entry[:_DIGEST_BYTES] == _digest(path, entry[_DIGEST_BYTES:]):
            return _Unpickler(entry[_DIGEST_BYTES:], weights).load()
    return None


class _Pickler(pickle.Pickler):
    def __init__(self, file: BytesIO, weights: Weights) -> None:
        super().__init__(file, 5)
        self._positions = {_span(np.frombuffer(x, np.uint8)): i for i, x in enumerate(weights)}

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and _span(value) in self._positions:
            return self._positions[_span(value)], value.dtype.name, value.shape
        return None


class _Unpickler(pickle.Unpickler):
    def __init__(self, contents: memoryview, weights: Weights) -> None:
        super().__init__(BytesIO(contents))
        self._weights = weights

    def persistent_load(self, reference: Any) -> Array:
        position, dtype, shape = reference
        array = np.frombuffer(self._weights[position], dtype_named(dtype)).reshape(shape)
        return np.require(array, requirements=["A"])


def _span(array: Array) -> tuple[int, int]:
    return array.ctypes.data, array.nbytes


def _write(path: Path, value: object, weights: Weights) -> None:
    _Pickler(pickled := BytesIO(), weights).dump(value)
    contents, partial = pickled.getbuffer(), path.with_suffix(f".{uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            file.writelines([_digest(path, contents), contents])
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
