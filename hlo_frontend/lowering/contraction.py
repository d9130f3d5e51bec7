"""Sums of products."""

from collections.abc import Sequence
from functools import partial

from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.base import BITS, FLOAT, INEXACT, INTEGER, SIGNED, kind_of
from hlo_frontend.dialect.contraction import DotGeneral
from hlo_frontend.dialect.elementwise import Add, Multiply
from hlo_frontend.dialect.precision import DotAlgorithm
from hlo_frontend.lowering.base import accumulator_for, cached_body, converted_to, lowerings
from hlo_frontend.lowering.naming import named_product
from hlo_frontend.lowering.precision import product_by_algorithm
from hlo_frontend.lowering.quantized import Factors
from hlo_frontend.lowering.scalar import compute
from hlo_frontend.lowering.scalar.conversion import convert
from typeconv import QuantizedType, Type


def contract(
    b: Builder,
    inputs: Sequence[Value],
    elements: Sequence[Type],
    maps: Sequence[AffineMap],
    shape: Sequence[Dim],
    algorithm: DotAlgorithm | None = None,
) -> Value:
    """Sums the products of two inputs over the loops that the last map, the result's, leaves out.

    `elements` are the original element types of the inputs and of the result.
    """
    require(not any(isinstance(x, QuantizedType) for x in elements), "it has quantized elements")
    if algorithm:
        product = partial(contract, b, maps=maps, shape=shape)
        return product_by_algorithm(b, algorithm, inputs, elements, product)
    *factors, result = elements
    inexact = [x for x in (result, *factors) if kind_of(x) in INEXACT]
    widest = max(inexact, key=lambda x: (kind_of(x) is not FLOAT, x.width), default=result)
    total = accumulator_for(widest)

    def add_product(lhs: Scalar, rhs: Scalar, so_far: Scalar) -> Scalar:
        return compute(Add, so_far, compute(Multiply, convert(lhs, total), convert(rhs, total)))

    sums, signs = None, {_sign_to_widen(x, total) for x in factors} - {"any"}
    if signs in (set(), {"signed"}, {"unsigned"}):
        zero = b.constant(0, total)
        sums = named_product(b, inputs, maps, shape, zero, unsigned="unsigned" in signs)
    if sums is None:
        body = cached_body(b, (contract, *factors, total), [*factors, total], add_product)
        reductions = [loop for loop in range(maps[0].dim_count) if loop not in maps[-1].dims]
        [sums] = b.generic(inputs, [b.full(shape, 0, total)], maps, body, reductions)
    return converted_to(b, sums, total, result)


def _sign_to_widen(factor: Type, total: Type) -> str | None:
    """How a named op must read a factor to convert it as HLO does. None if it cannot."""
    own, wanted = kind_of(factor), kind_of(total)
    if factor is total or own is wanted is FLOAT:
        return "any"
    if own not in BITS or wanted not in INTEGER | FLOAT:
        return None
    if wanted in INTEGER and factor.width >= total.width:
        return "any"
    return "signed" if own is SIGNED else "unsigned"


@lowerings.rule(DotGeneral, repeatable=True)
def dot_general(op: DotGeneral, new: DotGeneral, b: Rewriter) -> Value:
    """The loops are the result's axes, then the contracted ones."""
    dims, rank = op.dims, op.result.type.rank
    lhs_free, rhs_free = dims.lhs_free(op.lhs.type.rank), dims.rhs_free(op.rhs.type.rank)
    batch, loops = len(dims.lhs_batching), rank + len(dims.lhs_contracting)

    def operand_map(axes: Sequence[int], first_free: int, free_count: int) -> AffineMap:
        own = [*range(batch), *range(first_free, first_free + free_count), *range(rank, loops)]
        return AffineMap.projection(
            loops, [loop for _, loop in sorted(zip(axes, own, strict=True))]
        )

    maps = [
        operand_map([*dims.lhs_batching, *lhs_free, *dims.lhs_contracting], batch, len(lhs_free)),
        operand_map(
            [*dims.rhs_batching, *rhs_free, *dims.rhs_contracting],
            batch + len(lhs_free),
            len(rhs_free),
        ),
        AffineMap.projection(loops, range(rank)),
    ]
    shape = [b.dim(new.lhs, axis) for axis in (*dims.lhs_batching, *lhs_free)]
    shape += [b.dim(new.rhs, axis) for axis in rhs_free]
    is_in_integers = isinstance(op.lhs.type.element, QuantizedType)
    require(not (op.algorithm and is_in_integers), "it has an algorithm, but sums integers")
    factors, rhs = Factors(b, op, new), op.rhs.type.element
    sums = contract(b, factors.values, factors.elements, maps, shape, op.algorithm)
    scaled = rhs.axis if isinstance(rhs, QuantizedType) else None
    return factors.result(sums, None if scaled is None else maps[1].dims[scaled])
