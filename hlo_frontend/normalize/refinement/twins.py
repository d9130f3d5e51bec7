"""An op that takes sizes as operands becomes its static twin, once those are constants."""

from collections.abc import Sequence
from typing import Any

from conversion.emit import Builder
from conversion.ir import Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from hlo_frontend.dialect import movement as hlo
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.convolution import Convolution, DynamicConvolution
from hlo_frontend.dialect.elementwise import Add, Convert
from hlo_frontend.dialect.indexing import DynamicGather, Gather
from hlo_frontend.dialect.windows import ReduceWindow
from hlo_frontend.normalize.refinement.folding import integers_of

twin_rules = RuleSet()


def _known(value: Value) -> tuple[int, ...]:
    if (entries := integers_of(value)) is None:
        raise Refusal("it has a size that only the run knows")
    return entries


def _pairs(value: Value) -> tuple[tuple[int, int], ...]:
    edges = _known(value)
    return tuple(zip(edges[::2], edges[1::2], strict=True))


def _twin(
    b: Builder, kind: type[Operation], op: Operation, operands: Sequence[Value], **attributes: Any
) -> Sequence[Value]:
    shared = {key: x for key, x in op.attributes.items() if key in kind.schema.by_key}
    regions = op.take_regions()
    return b.create(kind, operands, op.result_types, shared | attributes, regions).results


_SHAPING: dict[type[Operation], type[Operation]] = {
    hlo.DynamicIota: hlo.Iota,
    hlo.DynamicBroadcastInDim: hlo.BroadcastInDim,
    hlo.DynamicReshape: hlo.Reshape,
}


@twin_rules.rule(*_SHAPING)
def shaping(op: hlo.Shaping, b: Builder) -> Sequence[Value]:
    _known(op.operands[-1])
    require(all(x.is_static for x in op.operand_types), "its source is dynamic")
    return _twin(b, _SHAPING[type(op)], op, op.operands[:-1])


@twin_rules.rule(hlo.DynamicPad)
def pad(op: hlo.DynamicPad, b: Builder) -> Sequence[Value]:
    keys = "edge_padding_low", "edge_padding_high", "interior_padding"
    amounts = dict(zip(keys, map(_known, op.operands[2:]), strict=True))
    return _twin(b, hlo.Pad, op, op.operands[:2], **amounts)


@twin_rules.rule(DynamicGather)
def gather(op: DynamicGather, b: Builder) -> Sequence[Value]:
    return _twin(b, Gather, op, op.operands[:2], slice_sizes=_known(op.sizes))


@twin_rules.rule(DynamicConvolution)
def convolution(op: DynamicConvolution, b: Builder) -> Sequence[Value]:
    return _twin(b, Convolution, op, op.operands[:2], padding=_pairs(op.padding))


@twin_rules.rule(hlo.RealDynamicSlice)
def fixed_slice(op: hlo.RealDynamicSlice, b: Builder) -> Sequence[Value]:
    ranges = dict(zip(hlo.Slice.shows, map(_known, op.operands[1:]), strict=True))
    return _twin(b, hlo.Slice, op, [op.source], **ranges)


@twin_rules.rule(hlo.RealDynamicSlice)
def moving_window(op: hlo.RealDynamicSlice, b: Builder) -> Sequence[Value]:
    """Recognizes JAX's `dynamic_slice`, whose limits are the starts plus the sizes."""
    limits = op.limits.producer
    if not isinstance(limits, Add) or op.starts not in limits.operands:
        raise Refusal("its limits are not a sum with its starts")
    sizes = _known(limits.rhs if limits.lhs is op.starts else limits.lhs)
    require(set(_known(op.strides)) <= {1}, "it has strides")
    vector, starts = op.starts.type, []
    for axis in range(len(sizes)):
        ranges = dict(zip(hlo.Slice.shows, [(axis,), (axis + 1,), (1,)], strict=True))
        entry = b.emit(hlo.Slice, [op.starts], vector.with_shape([1]), ranges)
        starts.append(b.emit(hlo.Reshape, [entry], vector.with_shape([])))
    return _twin(b, hlo.DynamicSlice, op, [op.source, *starts], slice_sizes=sizes)


@twin_rules.rule(hlo.SetDimensionSize)
def cropped(op: hlo.SetDimensionSize, b: Builder) -> Sequence[Value]:
    [size], shape = _known(op.size), list(op.source.type.shape)
    require(op.source.type.is_static and 0 <= size <= shape[op.axis], "it may grow the axis")
    shape[op.axis], rank = size, len(shape)
    ranges = dict(zip(hlo.Slice.shows, [(0,) * rank, tuple(shape), (1,) * rank], strict=True))
    return _twin(b, hlo.Slice, op, [op.source], **ranges)


@twin_rules.rule(Convert)
def same_type(op: Convert, b: Builder) -> Value:
    require(op.source.type is op.result.type, "it changes the type")
    return op.source


@twin_rules.rule(CustomCall)
def reduce_window(op: CustomCall, b: Builder) -> Sequence[Value]:
    require(op.target == "stablehlo.dynamic_reduce_window", "it is another call")
    count = 2 * len(op.results)
    require(len(op.operands) == count + 5 and len(op.regions) == 1, "it is malformed")
    keys = "window_dimensions", "window_strides", "base_dilations", "window_dilations"
    window = dict(zip(keys, map(_known, op.operands[count:-1]), strict=True))
    padding = _pairs(op.operands[-1])
    return _twin(b, ReduceWindow, op, op.operands[:count], padding=padding, **window)
