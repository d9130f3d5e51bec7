"""Pads the operands of a structured op to static sizes, and slices its results back."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from conversion.dialects import affine, arith, complex, tensor
from conversion.dialects.bufferization import MaterializeInDestination
from conversion.dialects.linalg import Structured
from conversion.dialects.linalg_named import Copy
from conversion.emit import Builder, Dim
from conversion.interfaces.shaped import split_mixed
from conversion.ir import AffineExpr, Number, Operation, Region, ScalarAttr, Value
from conversion.ir.affine import dim
from conversion.ir.fields import SEGMENTS
from conversion.rewrite.rules import Refusal, require
from conversion.transforms.bounds import upper_bound
from typeconv import INDEX, IntegerType, TensorType, Type

Filler = Number | ScalarAttr

_PRODUCTS = arith.MulF, arith.MulI, arith.AndI, complex.Mul
_SUMS = arith.AddF, arith.AddI, arith.OrI, arith.XOrI, complex.Add


class Padded(NamedTuple):
    op: Structured
    pads: list[Operation]
    copies: list[Operation]


def pad(
    op: Structured,
    multiples: Mapping[int, int],
    fillers: Sequence[Filler] = (),
    nofold: Sequence[int] = (),
    copy_back: str = MaterializeInDestination.name,
) -> Padded:
    """Pads an op. `multiples` maps each loop to pad to the multiple that it is rounded up to.

    `fillers` and `nofold` have an entry for each operand, or for the first few. Raises Refusal if
    the op cannot be padded; it has then added nothing but unused sizes.
    """
    require(op.results, "expected operation on tensors")
    if missing := [loop for loop in multiples if loop >= len(op.iterators)]:
        raise Refusal(f"it has no loop {missing[0]}")
    b = Builder.ahead_of(op)
    sizes = _padded_loops(b, op, multiples)
    shapes = [
        [_padded_axis(b, value, axis, x, sizes, multiples) for axis, x in enumerate(m.results)]
        for value, m in zip(op.operands, op.maps, strict=True)
    ]
    if len(fillers) < len(op.inputs):
        grown = [loop for loop in multiples if sizes[loop] != op.loop_sizes[loop]]
        fillers = [*fillers, *_harmless_fillers(op, grown)[len(fillers) :]]
    fillers, flags = ([*given, *[0] * len(op.operands)] for given in (fillers, nofold))
    operands = list(map(_padded, [b] * len(shapes), op.operands, shapes, fillers, flags))
    pads = [new.producer for new, old in zip(operands, op.operands, strict=True) if new is not old]

    count, originals = len(op.inputs), op.outputs
    padded = b.structured(
        type(op), operands[:count], operands[count:], op.attributes, op.take_regions()
    )
    results, copies = [], []
    for result, original in zip(padded.results, originals, strict=True):
        value = b.cast(b.slice(result, [0] * result.type.rank, b.shape(original)), original.type)
        if copy_back == Copy.name:
            value = b.named(Copy, [value], original)
        elif copy_back == MaterializeInDestination.name:
            value = b.emit(MaterializeInDestination, [value, original], original.type)
        results.append(value)
        copies += [value.producer] if copy_back != "none" and value.producer else []
    op.replace_with(results)
    return Padded(padded, [pad for pad in pads if pad is not None], copies)


def _padded_loops(b: Builder, op: Structured, multiples: Mapping[int, int]) -> list[int | None]:
    """For each loop, its padded trip count or its upper bound, or None if that is not known."""
    sizes = []
    for loop in range(len(op.iterators)):
        bounds = [
            upper_bound(b, b.dim(value, axis))
            for value, operand_map in zip(op.operands, op.maps, strict=True)
            for axis, indexed_by in enumerate(operand_map.dims)
            if indexed_by == loop
        ]
        size = min((bound for bound in bounds if bound is not None), default=None)
        if loop in multiples:
            if size is None:
                raise Refusal(f"no static bound can be found for its loop {loop}")
            size = -(-max(size, 0) // multiples[loop]) * multiples[loop]
        sizes.append(size)
    return sizes


def _padded_axis(
    b: Builder,
    value: Value,
    axis: int,
    place: AffineExpr,
    sizes: Sequence[int | None],
    multiples: Mapping[int, int],
) -> int | None:
    """The padded size of an axis, or None if the axis stays as it is."""
    loops = [variable.position for variable in place.variables()]
    if not any(loop in multiples for loop in loops):
        return None
    if place.dim is not None:
        return sizes[place.dim]
    require(place.is_increasing, f"padding would move the elements that '{place}' reads")
    own = upper_bound(b, b.dim(value, axis))
    if own is None or any(sizes[loop] is None for loop in loops):
        raise Refusal(f"no static bound can be found for '{place}'")
    return max(own, int(place.span([size or 0 for size in sizes])[1]) + 1)


def _harmless_fillers(op: Structured, grown: Sequence[int]) -> list[Number]:
    """A padding value for each operand that leaves the result unchanged.

    The padding of a parallel loop is sliced off, but that of a reduction goes into the result.
    """
    if not set(grown) & set(op.reductions):
        divides = any(isinstance(inner, arith.Division) for inner in op.body.walk())
        return [int(divides)] * len(op.operands)
    combiner, total = op.body.yielded[0].producer, op.body.args[-1]
    if len(op.outputs) == 1 and combiner is not None and total.users == [combiner]:
        term = next((x for x in combiner.operands if x is not total), total)
        product = term.producer
        # A sliding window still meets real elements, so another factor must be the padded one.
        padded = [
            argument
            for argument, input_map in zip(op.body.args, op.maps[:-1], strict=False)
            if set(grown) & set(op.reductions) <= set(input_map.dims)
        ]
        if term in padded and (neutral := _neutral(combiner, term.type)) is not None:
            return [neutral] * len(op.operands)
        factors = product.operands if isinstance(product, _PRODUCTS) else [term]
        sources = [_before_cast(factor) for factor in factors]
        is_plain = all(source in op.body.args for source in sources)
        if isinstance(combiner, _SUMS) and is_plain and any(x in padded for x in sources):
            return [0] * len(op.operands)
    raise Refusal("no padding is known to leave its reduction unchanged; give padding_values")


def _before_cast(value: Value) -> Value:
    return value.producer.source if isinstance(value.producer, arith.Cast) else value


def _neutral(combiner: Operation, type: Type) -> Number | None:
    neutrals: dict[object, Number] = {arith.MaximumF: -inf, arith.MinimumF: inf}
    neutrals |= {arith.MulF: 1, arith.MulI: 1, complex.Mul: 1, arith.AndI: -1}
    if isinstance(type, IntegerType):
        half = 1 << type.width - 1
        neutrals |= {arith.MaxSI: -half, arith.MinSI: half - 1, arith.MaxUI: 0, arith.MinUI: -1}
    return neutrals.get(combiner.__class__)


def _padded(
    b: Builder, value: Value, shape: Sequence[int | None], filler: Filler, nofold: object
) -> Value:
    type = value.type
    if not isinstance(type, TensorType):
        return value
    sizes = [old if new is None else new for old, new in zip(type.shape, shape, strict=True)]
    if tuple(sizes) == type.shape and not nofold:
        return value
    edges: list[Dim] = [
        0 if new is None else b.as_dim(b.affine(affine.Apply, [new - dim(0)], [b.dim(value, axis)]))
        for axis, new in enumerate(shape)
    ]
    high, dynamic = split_mixed(x if isinstance(x, int) else x.value for x in edges)
    element = (
        b.materialize(filler)
        if isinstance(filler, ScalarAttr)
        else b.constant(filler, type.element).value
    )
    body = Region([INDEX] * type.rank)
    body.insert(tensor.Yield([element], location=b.location))
    attributes = {
        "static_low": (0,) * type.rank,
        "static_high": high,
        SEGMENTS: (1, 0, len(dynamic)),
    }
    flag = {"nofold": True} if nofold else {}
    return b.create(
        tensor.Pad, [value, *dynamic], [type.with_shape(sizes)], attributes | flag, [body]
    ).result
