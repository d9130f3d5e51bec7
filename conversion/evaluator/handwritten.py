"""The ops that occur only in hand-written IR and in the output of transform scripts."""

from itertools import product
from typing import Any

import numpy as np

from conversion.dialects import quant, tensor
from conversion.dialects.bufferization import MaterializeInDestination
from conversion.dialects.linalg import IndexedGeneric, as_plain_generic
from conversion.evaluator.containers import numbers
from conversion.evaluator.machine import Frame, evaluates
from conversion.evaluator.plans import Plan, is_vectorisable
from conversion.evaluator.structured import run_plan
from conversion.evaluator.values import (
    Container,
    Tensor,
    from_held,
    held_dtype,
    require_defined,
    to_held,
)
from conversion.interfaces.shaped import mix
from conversion.ir import Operation
from conversion.runtime.arrays import dtype_of
from typeconv import QuantizedType, SubChannelType, compatible_shapes


def _checked(op: Operation, shape: list[int]) -> list[int]:
    fits = min(shape, default=0) >= 0 and compatible_shapes(shape, op.result.type.shape)
    require_defined(fits, f"cannot give the shape {tuple(shape)} as {op.result.type}")
    return shape


def _tabulate(frame: Frame, op: tensor.Tabulating, shape: list[int]) -> Tensor:
    table = np.empty(_checked(op, shape), held_dtype(op.result.type.element))
    if table.size and is_vectorisable(op.body):
        [table[...]] = frame.run(op.body, np.ix_(*map(range, shape)))
    else:
        for point in product(*map(range, shape)):
            [table[point]] = frame.run(op.body, map(np.int64, point))
    return Tensor(table)


@evaluates(tensor.Splat)
def splat(frame: Frame, op: tensor.Splat, value: Any, *_: Any) -> Tensor:
    shape = numbers(frame, mix(op.result.type.shape, op.dynamic_sizes))
    return Tensor(np.full(_checked(op, shape), value))


@evaluates(tensor.Generate)
def generate(frame: Frame, op: tensor.Generate, *_: Any) -> Tensor:
    return _tabulate(frame, op, numbers(frame, mix(op.result.type.shape, op.dynamic_sizes)))


@evaluates(tensor.Pad)
def pad(frame: Frame, op: tensor.Pad, source: Tensor, *_: Any) -> Container:
    low, high = numbers(frame, op.low), numbers(frame, op.high)
    require_defined(min(low + high, default=0) >= 0, "has a negative edge")
    shape = [sum(parts) for parts in zip(low, source.shape, high, strict=True)]
    inside = (slice(start, start + size) for start, size in zip(low, source.shape, strict=True))
    return _tabulate(frame, op, shape).written((*inside, ...), *source.contents())


@evaluates(MaterializeInDestination)
def materialize(frame: Frame, op: Operation, source: Tensor, destination: Tensor) -> Tensor:
    require_defined(source.shape == destination.shape, "has operands of different shapes")
    return source


@evaluates(IndexedGeneric)
def indexed_generic(frame: Frame, op: IndexedGeneric, *operands: Any) -> list[Container]:
    plain = as_plain_generic(op)
    try:
        return run_plan(frame, Plan(plain), operands)
    finally:
        plain.erase()


@evaluates(quant.Quantize, quant.Dequantize)
def quantizing_cast(frame: Frame, op: Operation, source: Any) -> Any:
    """Quantizes or dequantizes as stock MLIR does: it truncates, and overflow is undefined."""
    quantizes = isinstance(op, quant.Quantize)
    whole = (op.result if quantizes else op.operands[0]).type
    type = whole.element
    assert isinstance(type, QuantizedType)
    x, floats = source.read() if isinstance(source, Tensor) else source, dtype_of(type.expressed)
    shape = [-1 if axis == type.axis else 1 for axis in range(whole.rank)]
    shape = list(type.grid) if isinstance(type, SubChannelType) else shape
    scale, zero_point = (
        np.reshape(p, shape).astype(floats) for p in (type.scales, type.zero_points)
    )
    for axis, size in type.blocks if isinstance(type, SubChannelType) else ():
        scale, zero_point = scale.repeat(size, axis), zero_point.repeat(size, axis)
    if quantizes:
        stored = np.trunc((x / scale + zero_point).astype(np.float64))
        fits = (stored >= type.storage.min) & (stored <= type.storage.max)
        require_defined(fits, "converts a value that is out of range")
        clamped = np.clip(stored, type.storage_min, type.storage_max)
        result = to_held(np.asarray(clamped).astype(dtype_of(type)), type)
    else:
        result = np.asarray((from_held(np.asarray(x), type).astype(floats) - zero_point) * scale)
    return Tensor(result) if isinstance(source, Tensor) else result[()]
