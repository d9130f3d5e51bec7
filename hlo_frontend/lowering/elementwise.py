"""Elementwise ops become one generic each, whose body comes from the scalar table."""

from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.emit import Scalar
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from hlo_frontend.dialect.elementwise import Elementwise
from hlo_frontend.dialect.reduction import Map
from hlo_frontend.lowering.base import apply_region, cached_body, lowerings, stays_scalar, stored
from hlo_frontend.lowering.constraints import check_size_arithmetic
from hlo_frontend.lowering.scalar import compute_op
from typeconv import I1, I32, I64


@lowerings.rule(Elementwise, repeatable=True)
def elementwise(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
    result, last = op.result.type, op.operands[-1].type
    if stays_scalar(b, result) and stays_scalar(b, last):
        return b.from_elements([_on_scalars(b, op, [b.extract(x) for x in new.operands])])
    if result.rank == 1 and (sizes := _on_sizes(op, new, b)):
        return sizes
    elements = [value.type.element for value in (*op.operands, op.result)]
    key = type(op), *elements, *op.attribute_key()
    body = cached_body(
        b, key, list(map(stored, elements)), lambda *scalars: compute_op(op, scalars[:-1])
    )
    return b.map(new.operands, stored(result.element), body)


def _on_scalars(b: Rewriter, op: Elementwise, operands: Sequence[Scalar]) -> Scalar:
    check_size_arithmetic(b, op, operands)
    return compute_op(op, operands)


def _on_sizes(op: Elementwise, new: Elementwise, b: Rewriter) -> Value | None:
    """Arithmetic on a computed shape stays scalar, so that later ops can see its entries."""
    if not any(isinstance(x.producer, tensor.FromElements) and x.type.rank for x in new.operands):
        return None
    if any(x.type.element not in (I1, I32, I64) or x.type.rank != 1 for x in new.operands):
        return None
    columns = [elements for x in new.operands if (elements := b.known_elements(x))]
    if len(columns) < len(new.operands) or len(set(map(len, columns))) > 1:
        return None
    rows = list(zip(*columns, strict=True))
    return b.from_elements([_on_scalars(b, op, row) for row in rows], [len(rows)])


@lowerings.rule(Map)
def map_by_region(op: Map, new: Map, b: Rewriter) -> Value:
    return b.map(
        new.inputs, stored(op.result.type.element), lambda *xs: apply_region(b, op.body, xs)
    )
