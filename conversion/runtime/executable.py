"""Calls machine code through the C interface, wherever it was loaded from."""

import ctypes
import math
import weakref
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from conversion.diagnostics.errors import Diagnostic, ExecutionError
from conversion.runtime import interrupts
from conversion.runtime.abi import RECORDS, Status
from conversion.runtime.arrays import Array
from conversion.runtime.recycling import SMALLEST_BYTES, Lent, Recycler
from conversion.runtime.signature import ArraySpec, Signature
from conversion.runtime.threads import thread_count

# A call is one array of words: its record, then a tensor for each array, then their shapes.
_THREADS, _SHOULD_STOP, _MESSAGE, _PEAK_BYTES = map(
    RECORDS["call"].index, ("threads", "should_stop", "message", "peak_bytes")
)
_TENSORS = len(RECORDS["call"])

_threads = cache(thread_count)
_word_at = ctypes.c_size_t.from_address
_DATA_FIELD = object.__basicsize__
"""The offset of the data pointer in a NumPy array. `array.ctypes.data` is six times slower."""


class Executable:
    """A function of arrays that gives a tuple. Several threads may call it at once."""

    def __init__(
        self,
        signature: Signature,
        failures: Iterable[Diagnostic],
        run: Callable[[int, int, int], int],
        free: Callable[[int], object],
    ) -> None:
        """`run` and `free` are the functions of the C interface."""
        self.signature, self._failures, self._run, self._free = signature, failures, run, free
        self.peak_bytes = 0
        """The most memory, apart from arguments and static results, that the last run needed."""
        self.routine_errors: dict[int, BaseException] = {}  # by the address of the call

        specs = *signature.arguments, *signature.results
        self._shapes_start = end = _TENSORS + 2 * len(specs)
        self._shape_places: dict[int, slice] = {}
        for position, spec in enumerate(specs):
            if not spec.is_static:
                self._shape_places[position] = slice(end, end := end + len(spec.shape))
        self._blank_words = bytes(8 * end)
        self._blanks = list(map(_blank_for, signature.results))
        self._given = [(i, x) for i, x in enumerate(signature.results) if not x.is_preallocated]
        self._donated = [i for i, spec in enumerate(signature.arguments) if spec.is_donated]
        self._buffers = [i for i, spec in enumerate(signature.arguments) if spec.is_buffer]

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        arrays = self.signature.checked(arguments)
        try:
            if self._donated:
                _make_exclusive(arrays, self._donated)
            protected = _protect(arrays, self._buffers) if self._buffers else ()
            results = [blank() for blank in self._blanks]
        except (MemoryError, ValueError):
            raise ExecutionError("there is not enough memory for the program's arrays") from None
        words = self._words_for(arrays + results)
        call, _ = words.buffer_info()
        tensors = call + 8 * _TENSORS
        if status := self._run(tensors, tensors + 16 * len(arrays), call):
            raise self._error(Status(status), words, arrays)
        for position, original in protected:
            if arrays[position].tobytes() != original.tobytes():
                raise ExecutionError(f"argument {position} is read-only, but the program writes it")
        self.peak_bytes = words[_PEAK_BYTES]
        for position, spec in self._given:
            results[position] = self._result(spec, len(arrays) + position, words, arrays)
        return tuple(results)

    def _words_for(self, arrays: list[Array]) -> "array[int]":
        words = array("q", self._blank_words)
        words[_THREADS], words[_SHOULD_STOP] = _threads(), interrupts.should_stop_address()
        addresses = [_word_at(id(x) + _DATA_FIELD).value for x in arrays]
        words[_TENSORS : self._shapes_start : 2] = array("q", addresses)
        for position, place in self._shape_places.items():
            words[_TENSORS + 2 * position + 1] = words.buffer_info()[0] + 8 * place.start
            if position < len(self.signature.arguments):
                words[place] = array("q", arrays[position].shape)
        return words

    def _result(
        self, spec: ArraySpec, tensor: int, words: "array[int]", arguments: Sequence[Array]
    ) -> Array:
        shape = spec.shape if spec.is_static else tuple(words[self._shape_places[tensor]])
        if spec.in_argument is not None:
            return arguments[spec.in_argument].view(spec.dtype).reshape(shape)
        address, size = words[_TENSORS + 2 * tensor], math.prod(shape) * spec.dtype.itemsize
        owner = Lent(address, size)
        weakref.finalize(owner, self._free, address).atexit = False
        return np.asarray(owner).view(spec.dtype).reshape(shape)

    def _error(self, status: Status, words: "array[int]", arrays: list[Array]) -> BaseException:
        if status is Status.STOPPED:
            in_routine = self.routine_errors.pop(words.buffer_info()[0], None)
            if words[_SHOULD_STOP] and interrupts.raised:
                return interrupts.raised.pop()
            return in_routine or KeyboardInterrupt()
        text = ctypes.string_at(words[_MESSAGE]).decode()
        own = Diagnostic(text.removeprefix("error: "))
        failure = next((x for x in self._failures if str(x) == text), own)
        return self.signature.with_shapes(ExecutionError(*failure), arrays)


def _blank_for(spec: ArraySpec) -> Callable[[], Array]:
    if not spec.is_preallocated:
        return partial(np.empty, 0, spec.dtype)
    is_large = math.prod(spec.shape) * spec.dtype.itemsize >= SMALLEST_BYTES
    return Recycler(spec) if is_large else partial(np.empty, spec.shape, spec.dtype)


def _make_exclusive(arrays: list[Array], donated: Sequence[int]) -> None:
    """Copies each donated array that is read-only, or that shares memory with another argument."""
    spans = sorted((_word_at(id(x) + _DATA_FIELD).value, x.nbytes, i) for i, x in enumerate(arrays))
    overlapping, reach, reacher = set(), 0, 0
    for start, size, position in spans:
        if start < reach:
            overlapping |= {position, reacher}
        if start + size > reach:
            reach, reacher = start + size, position
    for position in donated:
        if position in overlapping or not arrays[position].flags.writeable:
            arrays[position] = arrays[position].copy()


def _protect(arrays: list[Array], buffers: Sequence[int]) -> list[tuple[int, Array]]:
    """Replaces each read-only memref argument by a copy, and gives the originals.

    The type of a memref allows the program to write it.
    """
    originals = [(i, arrays[i]) for i in buffers if not arrays[i].flags.writeable]
    for position, original in originals:
        arrays[position] = original.copy()
    return originals
