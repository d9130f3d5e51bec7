"""Computes only the part of a tensor that a slice or a gather reads."""

from collections.abc import Sequence
from math import prod

from conversion.diagnostics.location import fuse
from conversion.dialects import tensor
from conversion.dialects.linalg import Generic, Structured
from conversion.dialects.linalg_named import Fill, Named
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from conversion.transforms.fusion.elementwise import is_elementwise, is_free
from conversion.transforms.fusion.expansion import expand_producer
from conversion.transforms.fusion.reshapes import sole_producer
from conversion.transforms.generics import with_loops
from typeconv import DYNAMIC, TensorType

slice_rules = RuleSet()
gather_rules = RuleSet()

_MOST_SLICES = 64
"""The most slices of one tensor. Each looks at all the others, and gets its own copy of the op."""

Window = tuple[Dim, Dim, Dim]
"""An offset, a size and a stride."""


def part_candidates(ops: Sequence[Operation]) -> list[Operation]:
    return [op for op in ops if type(op) is tensor.ExtractSlice or type(op) is tensor.Extract]


def _is_partly_read(value: Value) -> bool:
    """Whether a value is read only by slices in its region: one, or several that miss a part."""
    assert value.producer is not None
    if len(value.uses) > _MOST_SLICES:
        return False
    users = value.users
    if not all(type(x) is tensor.ExtractSlice and x.parent is value.producer.parent for x in users):
        return False
    sizes = [user.result.type.size for user in users]
    return len(users) == 1 or (min(sizes) >= 0 and sum(sizes) < value.type.size)


@slice_rules.rule(tensor.ExtractSlice)
def slice_the_operands(op: tensor.ExtractSlice, b: Builder) -> Value:
    producer = op.source.producer
    if not isinstance(producer, Structured) or len(producer.results) != 1:
        raise Refusal("its source is not the one result of a structured op")
    require(op.result.type.rank == op.source.type.rank, "it drops an axis")
    require(isinstance(producer, Fill) or _is_partly_read(op.source), "all its source is needed")
    require(
        not producer.has_effects and "library_call" not in producer.attributes,
        "its source has effects, or names a library call",
    )
    require(producer.maps[-1].is_projected_permutation, "its source is written out of order")
    windows = zip(b.dims(op.offsets), b.dims(op.sizes), b.dims(op.strides), strict=True)
    cuts = {
        loop: window
        for loop, size, window in zip(
            producer.maps[-1].dims, b.shape(op.source), windows, strict=True
        )
        if not _is_whole(window, size)
    }
    operands = [
        _part(b, x, places, cuts)
        for x, places in zip(producer.operands, producer.maps, strict=True)
    ]

    def counters(new: Sequence[Dim]) -> list[Dim]:
        return [cuts[i][0] + x * cuts[i][2] if i in cuts else x for i, x in enumerate(new)]

    if not isinstance(producer, Fill):  # a fill may be shared by many source lines
        b.location = producer.location
    if isinstance(producer, Named):
        part = b.structured(
            type(producer),
            operands[:-1],
            operands[-1:],
            producer.attributes,
            producer.stored_regions,
        )
        return b.cast(part.result, op.result.type)
    built = with_loops(b, producer, operands, producer.maps, producer.reductions, counters)
    return b.cast(built.result, op.result.type)


def _is_whole(window: Window, size: Dim) -> bool:
    offset, own, stride = window
    if isinstance(own, Scalar) and isinstance(size, Scalar):
        return (offset, stride) == (0, 1) and own.value is size.value
    return (offset, own, stride) == (0, size, 1)


def _part(b: Builder, value: Value, places: AffineMap, cuts: dict[int | None, Window]) -> Value:
    others = AffineMap(places.dim_count, tuple(x for x in places.results if x.dim is None))
    require(others.used_dims.isdisjoint(cuts), "a window slides along the sliced axis")
    if cuts.keys().isdisjoint(places.dims):
        return value
    windows = (cuts.get(loop) or (0, b.dim(value, i), 1) for i, loop in enumerate(places.dims))
    offsets, sizes, strides = zip(*windows, strict=True)
    if isinstance(value.producer, tensor.Empty):
        return b.empty(sizes, value.type.element)
    return b.slice(value, offsets, sizes, strides)


@slice_rules.rule(tensor.ExtractSlice)
def expand_before_slicing(op: tensor.ExtractSlice, b: Builder) -> None:
    """Folds an expansion between the slice and a producer into the producer, to clear the way."""
    reshape = op.source.producer
    if not isinstance(reshape, tensor.ExpandShape) or len(op.source.uses) > 1:
        raise Refusal("its source is not an expansion that only it reads")
    producer = sole_producer(reshape)
    require(
        reshape.parent is op.parent and is_elementwise(producer),
        "the expansion is in another region, or its producer is not elementwise",
    )
    op.set_operand(0, expand_producer(b, producer, reshape))
    reshape.erase()
    producer.erase()


def element_of(b: Builder, op: Structured, place: Sequence[Dim]) -> Scalar:
    """One element of an elementwise op's result."""
    counters = op.maps[-1].inverse().evaluate(place)
    [body] = op.stored_regions
    reads = zip(op.inputs, op.maps, strict=False)
    elements = [b.extract(value, places.evaluate(counters)) for value, places in reads]
    return b.inline(body, [*elements, b.scalar(body.args[-1])], counters)[0]


@gather_rules.rule(tensor.Extract)
def compute_what_is_gathered(op: tensor.Extract, b: Builder) -> Value:
    producer, gather = op.source.producer, op.parent_op
    if not (isinstance(producer, Structured) and isinstance(gather, Generic)):
        raise Refusal("it does not read a structured op's result from inside a generic")
    require(is_elementwise(producer), "its source is not elementwise")
    require(len(op.source.uses) == 1 and producer.parent is gather.parent, "others need its source")
    sizes, stored = gather.loop_sizes, op.source.type.size
    reads = DYNAMIC if DYNAMIC in sizes else prod(sizes)
    is_cheap = is_free(producer) or (0 <= reads <= stored and _reads_no_tensor(producer))
    require(is_cheap or 0 <= 2 * reads <= stored, "much of its source is read")
    if not (producer.location and producer.location.is_shared):
        gather.location = fuse(gather.location, [producer.location])
    return element_of(b, producer, b.dims([*op.indices])).value


def _reads_no_tensor(op: Structured, depth: int = 4) -> bool:
    """Whether it only combines iotas and scalars, as an identity matrix or a mask does."""
    producers = (x.producer for x in op.inputs if isinstance(x.type, TensorType) and x.type.rank)
    return all(
        isinstance(x, Structured) and depth > 0 and _reads_no_tensor(x, depth - 1)
        for x in producers
    )
