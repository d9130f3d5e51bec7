"""Emits the HLO that moves data among the copies of a program."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from conversion.ir import DenseElements, Location, Operation, Region, Value
from hlo_frontend.dialect import elementwise, movement
from hlo_frontend.dialect.base import compatible, scalar_tensor
from hlo_frontend.dialect.calls import CustomCall
from typeconv import DYNAMIC, F32, I1, I32, FloatType, TensorType, Type

Size = int | Value
"""A size that only the run knows is a `tensor<i32>`."""


def resized(type: Type, axis: int, size: int) -> Type:
    return type.with_shape(size if i == axis else own for i, own in enumerate(type.shape))


class Emitter:
    """Builds HLO ops. Equal ops are built once, so devices with equal results share a value."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.location: Location | None = None
        self._emitted: dict[Hashable, Value] = {}

    @contextmanager
    def inside(self, region: Region) -> Iterator[None]:
        outer = self.region, self.location, self._emitted
        self.region, self._emitted = region, {}
        yield
        self.region, self.location, self._emitted = outer

    def insert(self, op: Operation) -> Operation:
        op.location = op.location or self.location
        self.region.insert(op)
        return op

    def emit(
        self, kind: type[Operation], operands: Sequence[Value], type: Type, **attributes: Any
    ) -> Value:
        key = kind, type, *operands, *attributes.items()
        if key not in self._emitted:
            self._emitted[key] = self.insert(kind(operands, [type], attributes)).result
        return self._emitted[key]

    # Elements

    def constant(self, number: int, type: Type) -> Value:
        value = DenseElements.of([number], type.element, type.shape)
        return self.emit(movement.Constant, [], type, value=value)

    def zeros_like(self, x: Value) -> Value:
        if x.type.is_static:
            return self.constant(0, x.type)
        operands = self.constant(0, scalar_tensor(x.type.element)), self._vector(self.shape(x))
        return self.emit(movement.DynamicBroadcastInDim, operands, x.type, broadcast_dimensions=())

    def binary(self, kind: type[Operation], x: Value, y: Value | int) -> Value:
        return self.emit(kind, [x, self.constant(y, x.type) if isinstance(y, int) else y], x.type)

    def compare(self, x: Value, direction: str, y: Value | int) -> Value:
        operands = x, self.constant(y, x.type) if isinstance(y, int) else y
        type = x.type.with_element(I1)
        return self.emit(elementwise.Compare, operands, type, comparison_direction=direction)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.emit(elementwise.Select, [condition, x, y], x.type)

    def convert(self, x: Value, element: Type) -> Value:
        type = x.type.with_element(element)
        return x if x.type is type else self.emit(elementwise.Convert, [x], type)

    def combine(self, kind: type[Operation], terms: Sequence[Value]) -> Value:
        """Reduces the terms with a binary op, in order.

        Narrow floats are rounded once, at the end.
        """
        element = terms[0].type.element
        is_narrow = isinstance(element, FloatType) and element.width < 32 and len(terms) > 1
        wide = (self.convert(x, F32 if is_narrow else element) for x in terms)
        return self.convert(reduce(lambda x, y: self.binary(kind, x, y), wide), element)

    def as_declared(self, x: Value, type: Type) -> Value:
        """Converts a value to its declared type, which may have more or fewer static sizes."""
        if not compatible(x.type, type):
            raise ValueError(f"gives {x.type} on its devices, but is declared to give {type}")
        return x if x.type is type else self.emit(elementwise.Convert, [x], type)

    def check(self, condition: Value, message: str) -> None:
        attributes = {"call_target_name": "shape_assertion", "error_message": message}
        self.insert(CustomCall([condition], [], attributes | {"has_side_effect": True}))

    def check_equal(self, scalars: Sequence[Value], message: str) -> None:
        first, *others = dict.fromkeys(scalars)
        if others:
            matches = [self.compare(first, "EQ", other) for other in others]
            self.check(self.combine(elementwise.And, matches), message)

    # Shapes

    def shape(self, x: Value) -> list[Size]:
        return [
            self.emit(movement.GetDimensionSize, [x], scalar_tensor(I32), dimension=axis)
            if size == DYNAMIC
            else size
            for axis, size in enumerate(x.type.shape)
        ]

    def _vector(self, sizes: Sequence[Size]) -> Value:
        scalars = (self.constant(x, scalar_tensor(I32)) if isinstance(x, int) else x for x in sizes)
        return self.stack(list(scalars))

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        type = x.type.with_shape(size if isinstance(size, int) else DYNAMIC for size in shape)
        if type.is_static:
            return x if x.type is type else self.emit(movement.Reshape, [x], type)
        return self.emit(movement.DynamicReshape, [x, self._vector(shape)], type)

    def broadcast(self, x: Value, shape: Sequence[int], axes: Sequence[int]) -> Value:
        type = x.type.with_shape(shape)
        return self.emit(movement.BroadcastInDim, [x], type, broadcast_dimensions=tuple(axes))

    def iota(self, shape: Sequence[int], axis: int) -> Value:
        return self.emit(movement.Iota, [], TensorType(tuple(shape), I32), iota_dimension=axis)

    def pad_end(self, x: Value, axis: int, size: int) -> Value:
        """Makes an axis longer with zeros, or shorter."""
        none = (0,) * x.type.rank
        high = (*none[:axis], size - x.type.shape[axis], *none[axis + 1 :])
        return self.emit(
            movement.Pad,
            [x, self.constant(0, scalar_tensor(x.type.element))],
            resized(x.type, axis, size),
            edge_padding_low=none,
            edge_padding_high=high,
            interior_padding=none,
        )

    # Joining and splitting

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        if len(parts) == 1:
            return parts[0]
        size = parts[0].type.shape[axis]
        type = resized(parts[0].type, axis, DYNAMIC if size == DYNAMIC else size * len(parts))
        return self.emit(movement.Concatenate, parts, type, dimension=axis)

    def with_new_axis(self, x: Value, axis: int) -> Value:
        shape = self.shape(x)
        return self.reshape(x, [*shape[:axis], 1, *shape[axis:]])

    def stack(self, parts: Sequence[Value]) -> Value:
        return self.concatenate([self.with_new_axis(x, 0) for x in parts], 0)

    def unstack(self, x: Value) -> list[Value]:
        return [self.reshape(y, self.shape(y)[1:]) for y in self.split(x, 0, x.type.shape[0])]

    def split(self, x: Value, axis: int, count: int) -> list[Value]:
        """Splits an axis into `count` equal parts. A concatenation of such parts is undone."""
        if count == 1:
            return [x]
        joined = x.producer
        if isinstance(joined, movement.Concatenate) and joined.axis == axis:
            is_even = x.type.is_static and len(set(joined.operand_types)) == 1
            if is_even and len(joined.inputs) == count:
                return list(joined.inputs)
        size, problem = self.shape(x)[axis], f"split axis {axis} of {x.type} among {count} devices"
        edges: list[Size]
        if isinstance(size, Value):
            rest = self.binary(elementwise.Remainder, size, count)
            self.check(self.compare(rest, "EQ", 0), f"cannot {problem}")
            step = self.binary(elementwise.Divide, size, count)
            edges = [self.binary(elementwise.Multiply, step, i) for i in range(count + 1)]
        elif size % count:
            raise ValueError(f"cannot {problem}")
        else:
            edges = [size // count * i for i in range(count + 1)]
        type = resized(x.type, axis, size // count if isinstance(size, int) else DYNAMIC)
        return [self._slice(x, axis, edges[i], edges[i + 1], type) for i in range(count)]

    def _slice(self, x: Value, axis: int, start: Size, limit: Size, type: Type) -> Value:
        starts: list[Size] = [0] * type.rank
        limits, strides = self.shape(x), (1,) * type.rank
        starts[axis], limits[axis] = start, limit
        if not x.type.is_static:
            vectors = map(self._vector, (starts, limits, strides))
            return self.emit(movement.RealDynamicSlice, [x, *vectors], type)
        bounds = {"start_indices": tuple(starts), "limit_indices": tuple(limits)}
        return self.emit(movement.Slice, [x], type, strides=strides, **bounds)
