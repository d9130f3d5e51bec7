"""Buffers, each of which is a row-major NumPy array, and their way to and from the host."""

import weakref
from collections.abc import Sequence
from ctypes import Structure, c_int64
from functools import lru_cache
from typing import Any

import numpy as np

from conversion.ir import Error
from conversion.runtime.arrays import Array, dtype_named
from hlo_frontend.device import pjrt
from hlo_frontend.device.client import DEFAULT_MEMORY, DEVICE, MEMORIES, READY_EVENT
from hlo_frontend.device.handles import HELD, Held
from hlo_frontend.device.records import BufferRecord, Span
from typeconv import Shape


@lru_cache(maxsize=1024)
def record_for(dtype: np.dtype[Any], shape: Shape, memory: int) -> BufferRecord:
    """The template record for buffers of one type. Each buffer gets a copy of it."""
    return BufferRecord(
        element_type=pjrt.ELEMENT_TYPES.index(dtype.name),
        dims=Span.of(c_int64, shape),
        bytes=dtype.itemsize * int(np.prod(shape)),
        device=DEVICE,
        memory=memory,
        ready_event=READY_EVENT,
        is_on_cpu=True,
    )


def new_buffer(common: BufferRecord, array: Array | None) -> int:
    """Makes a buffer and gives its handle. Without an array, the buffer starts as deleted."""
    record = BufferRecord.from_buffer_copy(common)
    record.common = common  # it owns the memory of `dims`
    if array is None:
        record.is_deleted = True
    else:
        if not array.flags.c_contiguous:
            array = array.copy()
        record.data = array.ctypes.data
    return Held(record, array).handle


def _buffer_in(memory: int | None, array: Array) -> int:
    return new_buffer(
        record_for(array.dtype, array.shape, memory or MEMORIES[DEFAULT_MEMORY]), array
    )


def from_host(args: Structure) -> None:
    shape, strides = args.dims[: args.num_dims], args.byte_strides[: args.num_byte_strides]
    given = _Foreign(args.data, _dtype_for(args.type), shape, strides).array()
    args.buffer, args.done_with_host_buffer = _buffer_in(args.memory, given.copy()), READY_EVENT


def to_host(args: Structure) -> None:
    array = HELD[args.src].contents
    if not args.dst:  # a question about the size
        args.dst_size, args.event = array.nbytes, None
        return
    if args.dst_size < array.nbytes:
        raise Error(f"an array of {array.nbytes} bytes does not fit in {args.dst_size}")
    strides = _strides_for(args.host_layout, array.dtype, array.shape)
    _Foreign(args.dst, array.dtype, array.shape, strides).array()[...] = array
    args.event = READY_EVENT


def copy_to_memory(args: Structure) -> None:
    args.dst_buffer = _buffer_in(args.dst_memory, HELD[args.buffer].contents.copy())


def view_of_foreign(args: Structure) -> None:
    """Wraps memory from DLPack as a buffer.

    The view is read-only, so a program to which it is donated takes a copy.
    """
    dtype, shape = _dtype_for(args.element_type), args.dims[: args.num_dims]
    memory = _Foreign(args.device_buffer_ptr, dtype, shape, _strides_for(args.layout, dtype, shape))
    array = memory.array()
    array.flags.writeable = False
    args.buffer = _buffer_in(args.memory, array)
    if callback := args.on_delete_callback:
        arguments = args.device_buffer_ptr, args.on_delete_callback_arg
        args.on_delete_callback = None  # an interrupted call is made again, but may free only once
        weakref.finalize(memory, pjrt.OnDelete(callback), *arguments).atexit = False


class _Foreign:
    """Memory that is not ours. With no strides, it is row-major."""

    def __init__(
        self, address: int, dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int]
    ) -> None:
        self._dtype, self._shape = dtype, tuple(shape)
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": f"|V{dtype.itemsize}",  # bfloat16 and its kin have no such string
            "shape": self._shape,
            "strides": tuple(strides) or None,
        }

    def array(self) -> Array:
        if 0 in self._shape:  # the address may be null
            return np.empty(self._shape, self._dtype)
        return np.asarray(self).view(self._dtype)


def _dtype_for(element_type: int) -> np.dtype[Any]:
    try:
        return dtype_named(pjrt.ELEMENT_TYPES[element_type])
    except (AttributeError, IndexError):
        raise Error(f"the hlo device has no arrays of PJRT's type {element_type}") from None


def _strides_for(layout: Any, dtype: np.dtype[Any], shape: Sequence[int]) -> list[int]:
    """The byte strides of the layout at a pointer. A null pointer gives none."""
    if not layout:
        return []
    tiled = layout.contents.tiled
    if layout.contents.type != pjrt.TILED_LAYOUT or tiled.num_tiles:
        raise Error("the hlo device takes only layouts that are an order of the axes")
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in tiled.minor_to_major[: tiled.minor_to_major_size]:
        strides[axis], step = step, step * shape[axis]
    return strides
