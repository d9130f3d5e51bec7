"""Ops that make tensors or move their elements."""

from collections.abc import Sequence

from conversion.emit import Builder, Dim, Scalar, clamp, equal, where
from conversion.emit.scalar import make_complex
from conversion.ir import AffineMap, DenseElements, ScalarAttr, Value
from conversion.ir.affine import dim
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect import movement as hlo
from hlo_frontend.lowering.base import cached_body, lowerings
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.sizes import dims_from, index_from, is_same_size, size_from
from typeconv import DYNAMIC, I32, I64, ComplexType, IntegerType


def splat_element(b: Builder, value: DenseElements) -> Scalar:
    bits, element = value.scalar().bits, value.type.element
    if isinstance(element, ComplexType):
        imag, real = (
            b.materialize(ScalarAttr(x, element.part))
            for x in divmod(bits, 1 << element.part.width)
        )
        return make_complex(b.scalar(real), b.scalar(imag))
    return b.scalar(b.materialize(ScalarAttr(bits, element)))


@lowerings.rule(hlo.Constant)
def constant(op: hlo.Constant, new: hlo.Constant, b: Rewriter) -> Value:
    value = op.value.with_type(b.types.convert_one(op.result.type))
    if value.type.size == 0:
        return b.empty(value.type.shape, value.type.element)
    return (
        b.full(value.type.shape, splat_element(b, value))
        if value.is_splat
        else b.materialize(value)
    )


def _output_shape(op: hlo.Shaping, new: hlo.Shaping, b: Builder) -> Sequence[Dim]:
    declared = op.result.type
    if declared.is_static:
        return declared.shape
    return dims_from(b, op.operands[-1], new.operands[-1], declared.shape)


@lowerings.rule(hlo.AnyIota)
def iota(op: hlo.AnyIota, new: hlo.AnyIota, b: Rewriter) -> Value:
    element = op.result.type.element
    counter = I32 if 0 <= op.result.type.shape[op.axis] <= I32.max else I64
    counter = element if isinstance(element, IntegerType) else counter
    key = hlo.Iota, op.axis, counter, element
    body = cached_body(
        b, key, [element], lambda _: convert(b.loop_index(op.axis).to(counter), element)
    )
    return b.map([], element, body, shape=_output_shape(op, new, b))


@lowerings.rule(hlo.AnyBroadcast, repeatable=True)
def broadcast(op: hlo.AnyBroadcast, new: hlo.AnyBroadcast, b: Rewriter) -> Value:
    kept = op.nonexpanding if isinstance(op, hlo.DynamicBroadcastInDim) else ()
    return broadcast_to(b, new.source, op.axes, _output_shape(op, new, b), kept)


def broadcast_to(
    b: Builder, source: Value, axes: Sequence[int], shape: Sequence[Dim], kept: Sequence[int] = ()
) -> Value:
    """Broadcasts a tensor.

    `axes` give the result's axis for each of the source's, and the `kept` ones are known not to
    expand.
    """
    pairs = list(zip(b.shape(source), axes, strict=True))
    is_decided = all(
        isinstance(size, int) or i in kept or is_same_size(size, shape[axis])
        for i, (size, axis) in enumerate(pairs)
    )
    if is_decided or b.splat_value(source) is not None:
        places = [0 if size == 1 != shape[axis] else dim(axis) for size, axis in pairs]
        return b.rearrange(source, shape, AffineMap.of(len(shape), places))

    def element(*indices: Scalar) -> Scalar:
        return b.extract(source, [where(equal(size, 1), 0, indices[axis]) for size, axis in pairs])

    return b.tabulate(shape, source.type.element, element)


@lowerings.rule(hlo.AnyReshape, repeatable=True)
def reshape(op: hlo.AnyReshape, new: hlo.AnyReshape, b: Rewriter) -> Value:
    source, shape = new.source, _output_shape(op, new, b)
    splat = b.splat_value(source)
    return b.reshape(source, shape) if splat is None else b.full(shape, splat)


@lowerings.rule(hlo.Transpose, repeatable=True)
def transpose(op: hlo.Transpose, new: hlo.Transpose, b: Rewriter) -> Value:
    return b.transpose(new.source, op.permutation)


def reversed_along(b: Builder, source: Value, axes: Sequence[int]) -> Value:
    shape = b.shape(source)
    if all(shape[axis] == 1 for axis in axes):
        return source

    def element(*indices: Scalar) -> Scalar:
        return b.extract(
            source, [shape[i] - 1 - at if i in axes else at for i, at in enumerate(indices)]
        )

    return b.tabulate(shape, source.type.element, element)


@lowerings.rule(hlo.Reverse)
def reverse(op: hlo.Reverse, new: hlo.Reverse, b: Rewriter) -> Value:
    return reversed_along(b, new.source, op.axes)


@lowerings.rule(hlo.Concatenate, repeatable=True)
def concatenate(op: hlo.Concatenate, new: hlo.Concatenate, b: Rewriter) -> Value:
    result = op.result.type
    if op.axis == 0 and result.element in (I32, I64):
        parts = [elements for part in new.inputs if (elements := b.known_elements(part))]
        if len(parts) == len(new.inputs):
            elements = [element for part in parts for element in part]
            return b.from_elements(
                elements, [sum(x.type.shape[0] for x in new.inputs), *new.inputs[0].type.shape[1:]]
            )
    return b.concatenate(new.inputs, op.axis)


@lowerings.rule(hlo.Slice, repeatable=True)
def static_slice(op: hlo.Slice, new: hlo.Slice, b: Rewriter) -> Value:
    return _strided_window(b, new.source, op.starts, op.limits, op.strides)


@lowerings.rule(hlo.RealDynamicSlice)
def real_dynamic_slice(op: hlo.RealDynamicSlice, new: hlo.RealDynamicSlice, b: Rewriter) -> Value:
    starts, limits, strides = (dims_from(b, op.operands[i], new.operands[i]) for i in (1, 2, 3))
    return _strided_window(b, new.source, starts, limits, strides)


def _strided_window(
    b: Builder, source: Value, starts: Sequence[Dim], limits: Sequence[Dim], strides: Sequence[Dim]
) -> Value:
    offsets, sizes = [], []
    for extent, start, limit, stride in zip(b.shape(source), starts, limits, strides, strict=True):
        sizes.append((limit - start + stride - 1) // stride)
        offsets.append(
            start if isinstance(start, int) else clamp(0, start, extent - (limit - start))
        )
    if 0 in sizes:
        return b.empty(sizes, source.type.element)
    return b.slice(source, offsets, sizes, strides)


def _clamped_starts(
    b: Builder, source: Value, old: Sequence[Value], new: Sequence[Value], sizes: Sequence[Dim]
) -> list[Dim]:
    """Starts are moved so that the whole window lies inside the source."""
    starts: list[Dim] = []
    for extent, size, typed, start in zip(b.shape(source), sizes, old, new, strict=True):
        room = extent - size
        wanted = 0 if room == 0 else index_from(b.extract(start, (), typed.type.element)).as_dim()
        starts.append(clamp(0, wanted, room))
    return starts


@lowerings.rule(hlo.DynamicSlice)
def dynamic_slice(op: hlo.DynamicSlice, new: hlo.DynamicSlice, b: Rewriter) -> Value:
    if 0 in op.sizes:
        return b.empty(op.sizes, new.source.type.element)
    return b.slice(
        new.source, _clamped_starts(b, new.source, op.starts, new.starts, op.sizes), op.sizes
    )


@lowerings.rule(hlo.DynamicUpdateSlice)
def dynamic_update_slice(
    op: hlo.DynamicUpdateSlice, new: hlo.DynamicUpdateSlice, b: Rewriter
) -> Value:
    starts = _clamped_starts(b, new.source, op.starts, new.starts, b.shape(new.update))
    return b.insert_slice(new.update, new.source, starts)


@lowerings.rule(hlo.Pad, repeatable=True)
def pad(op: hlo.Pad, new: hlo.Pad, b: Rewriter) -> Value:
    return b.pad(new.source, b.extract(new.filler), op.low, op.high, op.interior)


@lowerings.rule(hlo.DynamicPad)
def dynamic_pad(op: hlo.DynamicPad, new: hlo.DynamicPad, b: Rewriter) -> Value:
    low, high, interior = (dims_from(b, op.operands[i], new.operands[i]) for i in (2, 3, 4))
    return b.pad(new.source, b.extract(new.filler), low, high, interior)


@lowerings.rule(hlo.GetDimensionSize)
def get_dimension_size(op: hlo.GetDimensionSize, new: hlo.GetDimensionSize, b: Rewriter) -> Value:
    return b.from_elements([b.constant(b.dim(new.source, op.axis), I32).to(I32)])


@lowerings.rule(hlo.SetDimensionSize)
def set_dimension_size(op: hlo.SetDimensionSize, new: hlo.SetDimensionSize, b: Rewriter) -> Value:
    """Elements that a larger size uncovers are 0."""
    source, size = new.source, size_from(b, b.extract(new.size))
    extent = b.dim(source, op.axis)
    is_bounded = op.source.type.shape[op.axis] != DYNAMIC
    b.check((size >= 0) & (size <= extent if is_bounded else True), "a size is out of its bounds")
    if is_bounded:
        return b.slice_along(source, op.axis, 0, size)
    high = [size - extent if axis == op.axis else 0 for axis in range(source.type.rank)]
    return b.pad(source, b.constant(0, source.type.element), [0] * len(high), high)
