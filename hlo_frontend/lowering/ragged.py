"""Ragged products: `lhs` gains an axis of groups, and is 0 outside each; the rest is plain."""

from conversion.emit import Builder, Scalar, where
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.chlo import RaggedDot
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.contraction import contract
from hlo_frontend.lowering.sizes import index_from
from hlo_frontend.lowering.subscripts import each, loops_of, summed
from typeconv import I64


@lowerings.rule(RaggedDot)
def ragged_dot(op: RaggedDot, new: RaggedDot, b: Rewriter) -> Value:
    dims, [ragged] = op.dims, op.dims.lhs_ragged
    lhs = [chr(ord("A") + axis) for axis in range(op.lhs.type.rank)]
    rhs = [chr(ord("i") + axis) for axis in range(op.rhs.type.rank)]
    shared = dims.lhs_batching + dims.lhs_contracting, dims.rhs_batching + dims.rhs_contracting
    for left, right in zip(*shared, strict=True):
        rhs[right] = lhs[left]
    for axis in dims.rhs_group:
        rhs[axis] = "g"
    result = ["g"] * (ragged in dims.lhs_contracting)
    result += [lhs[axis] for axis in (*dims.lhs_batching, *dims.dot.lhs_free(len(lhs)))]
    result += [letter for letter in rhs if letter.islower() and letter != "g"]
    inputs = [new.lhs, new.rhs]
    if ragged not in dims.lhs_batching:
        inputs[0], lhs = _by_group(b, op, new, "".join(lhs)), ["g", *lhs]
    elements = [value.type.element for value in (op.lhs, op.rhs, op.result)]
    return contract(b, inputs, elements, *loops_of(b, [lhs, rhs, result], inputs), op.algorithm)


def _by_group(b: Builder, op: RaggedDot, new: RaggedDot, lhs: str) -> Value:
    lists, element = "".join(lhs[axis] for axis in op.counting_axes), op.group_sizes.type.element
    sizes = b.map([new.group_sizes], I64, lambda x: index_from(x.viewed_as(element)).to(I64))

    def if_earlier(_: Scalar, size: Scalar) -> Scalar:
        return where(b.loop_index(len(lists) + 1) < b.loop_index(len(lists)), size, 0)

    def if_inside(x: Scalar, start: Scalar, size: Scalar) -> Scalar:
        place = b.loop_index(1 + op.dims.lhs_ragged[0]).to(I64) - start
        return where((place >= 0) & (place < size), x, 0)

    starts = summed(b, f"{lists}g,{lists}h->{lists}g", [sizes, sizes], if_earlier)
    return each(b, f"{lhs},{lists}g,{lists}g->g{lhs}", [new.lhs, starts, sizes], if_inside)
