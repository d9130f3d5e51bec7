"""The builder's layer for shapes, elements, slices and reshapes, on tensors and on memrefs."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from types import ModuleType

from conversion.dialects import affine, arith, cf, memref, tensor
from conversion.dialects.linalg_named import Fill
from conversion.emit.scalar import Dim, Operand, Scalar, ScalarBuilder
from conversion.interfaces import layouts, shaped
from conversion.interfaces.layouts import Groups
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import AffineExpr, AffineMap, Value
from conversion.ir.affine import dim as affine_dim
from conversion.ir.fields import SEGMENTS
from typeconv import DYNAMIC, I1, INDEX, MemRefType, Shape, ShapedType, TensorType, Type
from typeconv.rules import without_sign

_LONGEST_SHAPE = 16


def static(dims: Iterable[Dim]) -> Shape:
    return tuple([dim if isinstance(dim, int) else DYNAMIC for dim in dims])


def dynamic(dims: Iterable[Dim]) -> list[Value]:
    return [dim.value for dim in dims if not isinstance(dim, int)]


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def surely_divides(part: Dim, whole: Dim) -> bool:
    """False where a size is known only at run time."""
    return isinstance(part, int) and isinstance(whole, int) and whole % part == 0


def is_buffer(value: Value) -> bool:
    return isinstance(value.type, MemRefType)


def _dialect(value: Value) -> ModuleType:
    return memref if is_buffer(value) else tensor


class TensorBuilder(ScalarBuilder):
    # Shapes

    def shape(self, value: Value) -> Sequence[Dim]:
        type = value.type
        return type.shape if type.is_static else [self.dim(value, i) for i in range(type.rank)]

    def dim(self, value: Value, axis: int) -> Dim:
        """The size of an axis.

        It is traced back to the op that first gave it, so that equal sizes are one SSA value.
        """
        while value.type.shape[axis] == DYNAMIC:
            op = value.producer
            if isinstance(op, shaped.Allocation | shaped.Expand):
                return self.as_dim(op.sizes[axis])
            if isinstance(op, shaped.Slice):
                return self.as_dim(op.sizes[op.kept_axes[axis]])
            if isinstance(op, DestinationStyle):
                value = op.outputs[op.results.index(value)]
            elif isinstance(op, tensor.InsertSlice | tensor.Insert):
                value = op.destination
            else:
                operands = value, self.index(axis)
                return self.as_dim(self.emit(_dialect(value).Dim, operands, INDEX))
        return value.type.shape[axis]

    def dims(self, mixed: shaped.Mixed) -> list[Dim]:
        return [self.as_dim(entry) for entry in mixed]

    def affine(
        self, kind: type[affine.MapOp], results: Sequence[AffineExpr], dims: Sequence[Dim]
    ) -> Value:
        """An `affine.apply`, `min` or `max`, over just those `dims` that are used and unknown."""
        used = AffineMap(len(dims), tuple(results)).used_dims
        values = dynamic(dim for position, dim in enumerate(dims) if position in used)
        places = {value: affine_dim(place) for place, value in enumerate(dict.fromkeys(values))}
        arguments = [x if isinstance(x, int) else places.get(x.value, 0) for x in dims]
        folded = AffineMap.of(len(places), [result.evaluate(arguments) for result in results])
        return self.emit(kind, places, INDEX, {"map": folded})

    def check(self, condition: Scalar | bool, message: str) -> None:
        """Stops the program with `message` unless the condition holds."""
        holds = self.constant(condition, I1)
        if holds.known != 1:
            self.create(cf.Assert, [holds.value], attributes={"msg": message})

    def cast(self, value: Value, type: Type) -> Value:
        """The same data, with more or fewer of its sizes known."""
        return value if value.type is type else self.emit(_dialect(value).Cast, [value], type)

    # New containers

    def empty(self, shape: Sequence[Dim], element: Type) -> Value:
        type = TensorType(static(shape), without_sign(element))
        if type.is_static:
            return self.pooled(type, tensor.Empty, type)
        return self.create(tensor.Empty, dynamic(shape), [type]).result

    def allocate(self, shape: Sequence[Dim], element: Type, *, on_stack: bool = False) -> Value:
        sizes, type = dynamic(shape), MemRefType(static(shape), without_sign(element))
        kind = memref.Alloca if on_stack else memref.Alloc
        return self.create(kind, sizes, [type], {SEGMENTS: (len(sizes), 0)}).result

    def from_elements(self, elements: Sequence[Scalar], shape: Sequence[int] = ()) -> Value:
        type = TensorType(tuple(shape), elements[0].value.type)
        return self.emit(tensor.FromElements, [element.value for element in elements], type)

    def splat_value(self, value: Value) -> Scalar | None:
        """The value that a tensor is filled with, if its producer shows that, and else None."""
        op = value.producer
        if isinstance(op, Fill) and op.operands[0].type is value.type.element:
            return self.scalar(op.operands[0])
        if isinstance(op, tensor.FromElements) and len(op.operands) == 1:
            return self.scalar(op.operands[0])
        return None

    def known_elements(self, value: Value) -> list[Scalar] | None:
        """The elements of a small tensor, such as a shape, if no op is needed to read them."""
        is_plain = isinstance(value.producer, tensor.FromElements | Fill | arith.Constant)
        if not (is_plain and 0 < value.type.size <= _LONGEST_SHAPE):
            return None
        return [self.extract(value, at) for at in itertools.product(*map(range, value.type.shape))]

    # Elements

    def extract(
        self, source: Value, indices: Sequence[Dim] = (), type: Type | None = None
    ) -> Scalar:
        """One element, read as `type` if that is given. A scalar is its own element."""
        if (splat := self.splat_value(source)) is not None:
            source = splat.value
        if isinstance(source.type, ShapedType):
            kind = memref.Load if is_buffer(source) else tensor.Extract
            source = self.emit(kind, [source, *map(self.index, indices)], source.type.element)
        return self.scalar(source, type)

    def store(self, element: Operand, destination: Value, indices: Sequence[Dim] = ()) -> Value:
        """The destination with one element changed: a new tensor, or the same memref."""
        value = self.constant(element, destination.type.element).value
        operands = [value, destination, *map(self.index, indices)]
        if is_buffer(destination):
            self.create(memref.Store, operands)
            return destination
        return self.emit(tensor.Insert, operands, destination.type)

    # Slices

    def slice(
        self,
        source: Value,
        offsets: Sequence[Dim],
        sizes: Sequence[Dim],
        strides: Sequence[Dim] | None = None,
        *,
        drop: Iterable[int] = (),
    ) -> Value:
        """A window of a tensor, or a view of a memref. `drop` lists axes of size 1 to leave out."""
        operands, attributes = _window([source], offsets, sizes, strides)
        kept = sorted(set(range(len(sizes))).difference(drop))
        if isinstance(source.type, MemRefType):
            steps = attributes["static_strides"]
            view = layouts.sliced(source.type, static(offsets), static(sizes), steps, kept)
            return self.emit(memref.SubView, operands, view, attributes)
        type = source.type.with_shape(static(sizes[axis] for axis in kept))
        return self.emit(tensor.ExtractSlice, operands, type, attributes)

    def slice_along(self, source: Value, axis: int, offset: Dim, size: Dim) -> Value:
        offsets = [offset if i == axis else 0 for i in range(source.type.rank)]
        sizes = [size if i == axis else self.dim(source, i) for i in range(source.type.rank)]
        return self.slice(source, offsets, sizes)

    def insert_slice(
        self,
        source: Value,
        destination: Value,
        offsets: Sequence[Dim],
        strides: Sequence[Dim] | None = None,
    ) -> Value:
        """The destination with a window replaced: a new tensor, or the same memref."""
        sizes = self.shape(source)
        if is_buffer(destination):
            self.create(memref.Copy, [source, self.slice(destination, offsets, sizes, strides)])
            return destination
        source = self.cast(source, source.type.with_shape(static(sizes)))
        operands, attributes = _window([source, destination], offsets, sizes, strides)
        return self.emit(tensor.InsertSlice, operands, destination.type, attributes)

    # Reshapes

    def collapse(self, source: Value, groups: Groups) -> Value:
        groups = tuple(map(tuple, groups))
        if isinstance(source.type, MemRefType):
            type: Type | None = layouts.collapsed(source.type, groups)
            assert type is not None, f"{source.type} is not contiguous in {groups}"
        else:
            type = source.type.with_shape(shaped.collapsed_shape(source.type.shape, groups))
        return self.emit(_dialect(source).CollapseShape, [source], type, {"reassociation": groups})

    def expand(self, source: Value, groups: Groups, shape: Sequence[Dim]) -> Value:
        groups, sizes = tuple(map(tuple, groups)), static(shape)
        narrow = shaped.collapsed_shape(sizes, groups)
        if isinstance(source.type, MemRefType):
            type: Type = layouts.expanded(source.type, groups, sizes)
        else:
            source = self.cast(source, source.type.with_shape(narrow))
            type = source.type.with_shape(sizes)
        if len(groups) == len(sizes):
            return source
        attributes = {"reassociation": groups, "static_output_shape": sizes}
        return self.emit(_dialect(source).ExpandShape, [source, *dynamic(shape)], type, attributes)

    def reshape(self, source: Value, shape: Sequence[Dim]) -> Value:
        """The same elements in the same order, by at most one collapse and one expansion."""
        old, new = source.type.shape, static(shape)
        if 0 in old or 0 in new:
            return self.empty(shape, source.type.element)
        if isinstance(source.producer, tensor.FromElements) and DYNAMIC not in new:
            return self.from_elements([self.scalar(x) for x in source.producer.elements], new)
        if not old or not new:
            if old:
                source = self.collapse(
                    self.cast(source, source.type.with_shape([1] * len(old))), ()
                )
            return self.expand(source, (), [1] * len(new))
        old_groups, new_groups = _common_groups(old, new)
        return self.expand(self.collapse(source, old_groups), new_groups, shape)

    def add_unit_axes(self, source: Value, axes: Iterable[int]) -> Value:
        """Inserts axes of size 1. `axes` are their positions in the result."""
        shape, added = list(self.shape(source)), sorted(axes)
        for axis in added:
            shape.insert(axis, 1)
        return self.expand(source, _groups_around(len(shape), added), shape) if added else source

    def drop_unit_axes(self, source: Value, axes: Iterable[int]) -> Value:
        dropped = set(axes)
        shape = [1 if axis in dropped else size for axis, size in enumerate(source.type.shape)]
        source = self.cast(source, source.type.with_shape(shape))
        return self.collapse(source, _groups_around(len(shape), dropped))


def _window(
    containers: list[Value],
    offsets: Sequence[Dim],
    sizes: Sequence[Dim],
    strides: Sequence[Dim] | None,
) -> tuple[list[Value], dict[str, tuple[int, ...]]]:
    window = {"offsets": offsets, "sizes": sizes, "strides": strides or [1] * len(sizes)}
    values = [dynamic(dims) for dims in window.values()]
    attributes = {f"static_{what}": static(dims) for what, dims in window.items()}
    attributes[SEGMENTS] = (1,) * len(containers) + tuple(map(len, values))
    return containers + [value for group in values for value in group], attributes


def _groups_around(rank: int, unit_axes: Iterable[int]) -> Groups:
    """The reassociation that adds or drops unit axes: each joins the group of a neighbour."""
    starts = sorted(set(range(rank)).difference(unit_axes))
    edges = [0, *starts[1:], rank]
    return [range(start, end) for start, end in pairwise(edges)] if starts else []


def _common_groups(old: Shape, new: Shape) -> tuple[Groups, Groups]:
    """The finest split of two shapes into runs of axes that hold equally many elements."""
    if DYNAMIC in old + new:
        return [range(len(old))], [range(len(new))]
    ends = [{math.prod(shape[:i]): i for i in range(1, len(shape) + 1)} for shape in (old, new)]
    shared = [count for count in ends[0] if count in ends[1]]
    old_groups, new_groups = (
        [range(start, end) for start, end in pairwise([0, *(at[count] for count in shared)])]
        for at in ends
    )
    return old_groups, new_groups
