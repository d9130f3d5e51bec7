"""The ops of the tensor and memref dialects."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from conversion.dialects import memref, tensor
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.values import (
    Buffer,
    Container,
    Index,
    Tensor,
    Undefined,
    held_dtype,
    require_defined,
    to_held,
)
from conversion.interfaces import shaped
from conversion.ir import Operation
from conversion.ir.arrays import array_of
from typeconv import DYNAMIC, compatible_shapes


def numbers(frame: Frame, mixed: shaped.Mixed) -> list[int]:
    return [entry if isinstance(entry, int) else int(frame.values[entry]) for entry in mixed]


@evaluates(shaped.Allocation)
def allocate(frame: Frame, op: shaped.Allocation, *_: Any) -> Container:
    shape, dtype = numbers(frame, op.sizes), held_dtype(op.result.type.element)
    require_defined(min(shape, default=0) >= 0, "has a negative size")
    if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise MemoryError
    if isinstance(op, tensor.Empty):
        return Tensor(np.broadcast_to(np.zeros((), dtype), shape), np.broadcast_to(False, shape))
    return Buffer(np.zeros(shape, dtype), np.zeros(shape, bool))


@evaluates(memref.Dealloc)
def deallocate(frame: Frame, op: Operation, buffer: Buffer) -> None:
    buffer.written(..., buffer.contents()[0], np.asarray(False))


@evaluates(memref.GetGlobal)
def get_global(frame: Frame, op: memref.GetGlobal) -> Buffer:
    if op.symbol not in frame.globals:
        value = frame.symbols[op.symbol].attributes["initial_value"]
        frame.globals[op.symbol] = Buffer(to_held(array_of(value), value.type.element).copy())
    return frame.globals[op.symbol]


@evaluates(shaped.Dim)
def dim(frame: Frame, op: Operation, source: Container, axis: Any) -> Any:
    require_defined(0 <= axis < len(source.shape), "reads an axis that is out of range")
    return np.int64(source.shape[axis])


@evaluates(shaped.ShapeCast)
def cast(frame: Frame, op: Operation, source: Container) -> Container:
    fits = compatible_shapes(source.shape, op.result.type.shape)
    require_defined(fits, f"gets the shape {source.shape}, which does not fit {op.result.type}")
    return source


@evaluates(tensor.FromElements)
def from_elements(frame: Frame, op: Operation, *elements: Any) -> Tensor:
    type = op.result.type
    return Tensor(np.array(elements, held_dtype(type.element)).reshape(type.shape))


def _place(container: Container, indices: Sequence[Any]) -> Index:
    for index, size in zip(indices, container.shape, strict=True):
        require_defined((index >= 0) & (index < size), "has an index that is out of range")
    return tuple(indices)


@evaluates(shaped.Read)
def read(frame: Frame, op: Operation, source: Container, *indices: Any) -> Any:
    return source.read_at(_place(source, indices))


@evaluates(shaped.Write)
def write(
    frame: Frame, op: Operation, value: Any, destination: Container, *indices: Any
) -> Container:
    return destination.written(_place(destination, indices), value)


def _window(
    op: shaped.Slicing, whole: Container, dynamic: Sequence[Any]
) -> tuple[Index, tuple[int, ...]]:
    """The NumPy index of a slice, and the slice's shape."""
    given = map(int, dynamic)
    offsets, sizes, strides = (
        [next(given) if number == DYNAMIC else number for number in static]
        for static in (op.static_offsets, op.static_sizes, op.static_strides)
    )
    kept = op.kept_axes
    index: list[slice | int] = []
    for axis, (extent, offset, size, stride) in enumerate(
        zip(whole.shape, offsets, sizes, strides, strict=True)
    ):
        last = offset + (size - 1) * stride
        is_inside = size == 0 or (size > 0 and stride > 0 and offset >= 0 and last < extent)
        if not is_inside:
            raise Undefined(f"has a window that runs out of the shape {whole.shape}")
        index.append(
            offset if axis not in kept else slice(offset, last + 1, stride) if size else slice(0)
        )
    return (*index, ...), tuple(sizes[axis] for axis in kept)


@evaluates(shaped.Slice)
def extract_slice(frame: Frame, op: shaped.Slice, source: Container, *dynamic: Any) -> Container:
    return source.window(_window(op, source, dynamic)[0])


@evaluates(tensor.InsertSlice)
def insert_slice(
    frame: Frame, op: tensor.InsertSlice, source: Tensor, destination: Tensor, *dynamic: Any
) -> Container:
    index, shape = _window(op, destination, dynamic)
    require_defined(
        shape == source.shape, f"puts the shape {source.shape} into a window of {shape}"
    )
    return destination.written(index, *source.contents())


@evaluates(memref.Copy)
def copy(frame: Frame, op: Operation, source: Buffer, destination: Buffer) -> None:
    require_defined(source.shape == destination.shape, "has operands of different shapes")
    destination.written(..., *source.contents())


@evaluates(shaped.Collapse)
def collapse(frame: Frame, op: shaped.Collapse, source: Container) -> Container:
    return source.reshaped(list(shaped.collapsed_shape(source.shape, op.groups)))


@evaluates(shaped.Expand)
def expand(frame: Frame, op: shaped.Expand, source: Container, *_: Any) -> Container:
    shape = numbers(frame, op.sizes)
    fits = shaped.collapsed_shape(shape, op.groups) == source.shape and math.prod(shape) >= 0
    require_defined(fits, f"cannot regroup the shape {source.shape} as {tuple(shape)}")
    return source.reshaped(shape)
