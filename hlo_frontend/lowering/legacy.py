"""The deprecated ops, and MHLO's own, that normalization does not rewrite."""

from conversion.emit import Scalar, clamp, equal, where
from conversion.emit import functions as f
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect import legacy as hlo
from hlo_frontend.dialect.elementwise import Add
from hlo_frontend.lowering.base import accumulator_for, converted_to, lowerings
from hlo_frontend.lowering.contraction import contract
from hlo_frontend.lowering.movement import broadcast_to
from hlo_frontend.lowering.scalar import compute
from hlo_frontend.lowering.scalar.conversion import convert
from hlo_frontend.lowering.sizes import index_from
from hlo_frontend.lowering.subscripts import folded, loops_of
from typeconv import unsigned


@lowerings.rule(hlo.Broadcast)
def broadcast(op: hlo.Broadcast, new: hlo.Broadcast, b: Rewriter) -> Value:
    shape = [*op.sizes, *b.shape(new.source)]
    return broadcast_to(b, new.source, range(len(op.sizes), len(shape)), shape)


@lowerings.rule(hlo.Einsum)
def einsum(op: hlo.Einsum, new: hlo.Einsum, b: Rewriter) -> Value:
    elements = [value.type.element for value in (op.lhs, op.rhs, op.result)]
    return contract(b, new.operands, elements, *loops_of(b, op.subscripts, new.operands))


@lowerings.rule(hlo.UnaryEinsum)
def unary_einsum(op: hlo.UnaryEinsum, new: hlo.UnaryEinsum, b: Rewriter) -> Value:
    source, result = op.source.type.element, op.result.type.element
    total = accumulator_for(result)

    def add(x: Scalar, so_far: Scalar) -> Scalar:
        return compute(Add, so_far.viewed_as(total), convert(x.viewed_as(source), total))

    sums = folded(b, "->".join(op.subscripts), new.operands, b.constant(0, total), add)
    return converted_to(b, sums, total, result)


@lowerings.rule(hlo.TorchIndexSelect)
def index_select(op: hlo.TorchIndexSelect, new: hlo.TorchIndexSelect, b: Rewriter) -> Value:
    """Indices are clamped, as gather's are."""
    (axis, batch), sizes = op.axes, b.shape(new.source)
    shape = [*sizes[:axis], *b.shape(new.indices)[batch:], *sizes[axis + 1 :]]
    end = axis + op.indices.type.rank - batch
    if sizes[axis] == 0:
        return b.full(shape, 0, new.source.type.element)
    b.check(equal(product(shape), 0) | (sizes[axis] > 0), "an index selects from an empty axis")

    def element(index: Scalar) -> Scalar:
        loops = [b.loop_index(loop) for loop in range(len(shape))]
        chosen = clamp(0, index_from(index.viewed_as(op.indices.type.element)), sizes[axis] - 1)
        return b.extract(new.source, [*loops[:axis], chosen, *loops[end:]])

    maps = [AffineMap.projection(len(shape), [*range(batch), *range(axis, end)])]
    return b.map([new.indices], new.source.type.element, element, shape=shape, maps=maps)


@lowerings.rule(hlo.StochasticConvert)
def stochastic_convert(op: hlo.StochasticConvert, new: hlo.StochasticConvert, b: Rewriter) -> Value:
    width, element = op.random.type.width, op.result.type.element

    def rounded(x: Scalar, random: Scalar) -> Scalar:
        x = f.widened(x)
        whole = f.floor(abs(x))
        threshold = f.saturate((abs(x) - whole) * 2.0**width, unsigned(width))
        away = where(random.viewed_as(threshold.type) < threshold, whole + 1, whole)
        return convert(f.copysign(away, x), element)

    return b.map(new.operands, element, rounded)
