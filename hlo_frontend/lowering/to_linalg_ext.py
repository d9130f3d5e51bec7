"""The partial conversion of sort, top-k, scatter and FFT to `linalg_ext`.

Their regions become scalar code. All other HLO stays, and meets the new ops through casts.
"""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.emit import Builder, Dim, Scalar, minimum, where
from conversion.ir import Operation, Region, Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet
from hlo_frontend.dialect.base import SIGNED, Return, kind_of, other_axes
from hlo_frontend.dialect.chlo import AnyTopK
from hlo_frontend.dialect.elementwise import Elementwise
from hlo_frontend.dialect.fourier import Fft
from hlo_frontend.dialect.indexing import Scatter
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.reduction import Sort
from hlo_frontend.lowering.base import adapt_shape, converted_to, stored, tensor_types
from hlo_frontend.lowering.constraints import check_constraints
from hlo_frontend.lowering.movement import splat_element
from hlo_frontend.lowering.scalar import compute_op
from hlo_frontend.lowering.scalar.comparison import total_order_key
from hlo_frontend.lowering.sizes import index_from
from typeconv import I32, I64, Type
from typeconv.rules import detensorize

ext_rules = RuleSet()
region_types = tensor_types.extended(detensorize)


def tensors(b: Rewriter, values: Sequence[Value]) -> list[Value]:
    """The operands of an op as signless tensors, even those of rank 0."""
    return [b.converted(value, tensor_types.convert(value.type))[0] for value in values]


def empty_like(b: Builder, values: Sequence[Value]) -> list[Value]:
    return [b.empty(b.shape(value), value.type.element) for value in values]


def moved_region(b: Rewriter, op: Operation) -> Region:
    """An op's one region, now on scalars. The driver goes on to convert the ops in it."""
    [region] = op.take_regions()
    b.convert_signature(region)
    return region


# The ops themselves


@ext_rules.rule(Sort)
def sort(op: Sort, new: Sort, b: Rewriter) -> list[Value]:
    """Always sorts stably, which is also a valid order for an unstable sort."""
    inputs = tensors(b, op.inputs)
    attributes = {"dimension": op.axis % inputs[0].type.rank}
    return b.structured(
        ext.Sort, inputs, empty_like(b, inputs), attributes, [moved_region(b, op)]
    ).results


def top_of(
    b: Builder, source: Value, element: Type, count: Dim, relation: str = "gt"
) -> list[Value]:
    """The `count` first elements along the last axis, in the total order, and their indices."""
    shape = [*b.shape(source)[:-1], count]
    order = b.scalar_region(
        [element] * 2,
        lambda x, y: total_order_key(x).compare(relation, total_order_key(y)),
        ext.Yield,
    )
    outputs = [b.empty(shape, element), b.empty(shape, I32)]
    return b.structured(ext.TopK, [source], outputs, regions=[order]).results


@ext_rules.rule(AnyTopK)
def top_k(op: AnyTopK, new: AnyTopK, b: Rewriter) -> list[Value]:
    [source], element = tensors(b, op.operands), stored(op.source.type.element)
    return top_of(b, source, element, op.k, "gt" if op.largest else "lt")


@ext_rules.rule(Fft)
def fft(op: Fft, new: Fft, b: Rewriter) -> list[Value]:
    [source] = tensors(b, op.operands)
    *outer, last = op.lengths
    bins = last // 2 + 1 if op.kind == "RFFT" and last else last
    output = b.empty([*b.shape(source)[: -len(op.lengths)], *outer, bins], op.result.type.element)
    return b.structured(
        ext.Fft, [source], [output], {"kind": op.kind, "lengths": op.lengths}
    ).results


@ext_rules.rule(Scatter)
def scatter(op: Scatter, new: Scatter, b: Rewriter) -> list[Value]:
    """Brings the updates to one form: batch axes first, then a window of full rank."""
    dims = op.dims

    def promoted(values: Sequence[Value]) -> list[Value]:
        triples = zip(tensors(b, values), values, op.results, strict=True)
        return [
            converted_to(b, x, old.type.element, result.type.element) for x, old, result in triples
        ]

    batch = other_axes(op.updates[0].type.rank, dims.window)
    unit_axes = [len(batch) + axis for axis in dims.collapsed + dims.operand_batching]
    updates = [
        b.add_unit_axes(b.transpose(x, [*batch, *dims.window]), unit_axes)
        for x in promoted(op.updates)
    ]
    attributes: dict[str, object] = {"dimension_map": dims.indexed + dims.operand_batching}
    if op.unique_indices:
        attributes["unique_indices"] = True
    inputs, outputs = [_scatter_indices(b, op), *updates], promoted(op.inputs)
    return b.structured(ext.Scatter, inputs, outputs, attributes, [moved_region(b, op)]).results


def _scatter_indices(b: Rewriter, op: Scatter) -> Value:
    """Signed index vectors along the last axis, with one more entry for each batching dim."""
    dims, element, depth = op.dims, op.indices.type.element, len(op.dims.indexed)
    [indices] = tensors(b, [op.indices])
    batch = dims.batch_axes(indices.type.rank)
    if dims.index_vector == indices.type.rank:
        indices = b.add_unit_axes(indices, [dims.index_vector])
    indices = b.transpose(indices, [*batch, dims.index_vector])
    indices = b.cast(indices, indices.type.with_shape([*indices.type.shape[:-1], depth]))
    if kind_of(element) is SIGNED and not dims.operand_batching:
        return indices

    def entry(*place: Scalar) -> Scalar:
        *window, position = place
        index = position
        if depth:
            index = index_from(b.extract(indices, [*window, minimum(position, depth - 1)], element))
        for i, axis in enumerate(dims.indices_batching):
            index = where(position.eq(depth + i), window[batch.index(axis)], index)
        return index.to(I64)

    return b.tabulate([*b.shape(indices)[:-1], depth + len(dims.operand_batching)], I64, entry)


# What is in their regions


@ext_rules.rule(Elementwise)
def elementwise_in_region(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
    return compute_op(op, [b.scalar(value) for value in new.operands]).value


@ext_rules.rule(Constant)
def constant_in_region(op: Constant, new: Constant, b: Rewriter) -> Value:
    return splat_element(b, op.value.with_type(tensor_types.convert_one(op.result.type))).value


@ext_rules.rule(Return)
def return_to_yield(op: Return, new: Return, b: Rewriter) -> Sequence[Value]:
    return b.create(ext.Yield, new.operands).results


def _may_stay(op: Operation) -> bool:
    assert op.parent is not None
    if not isinstance(op.parent.parent, ext.ExtOp):
        return True
    return any(value.type.rank for value in (*op.operands, *op.results))


ext_legality = (
    Target()
    .illegal(Sort, AnyTopK, Scatter, Fft)
    .legal(Elementwise, Constant, Return, when=_may_stay)
)


@register_pass("hlo-to-linalg-ext")
def hlo_to_linalg_ext(module: Module) -> None:
    """Lowers the ops that no `linalg.generic` can express."""
    Conversion(
        ext_legality,
        ext_rules,
        region_types,
        adapt_shape,
        prologue=check_constraints,
        local_conditions=True,  # the regions that move into a `linalg_ext` op are never shared
    ).apply(module)
