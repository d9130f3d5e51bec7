"""A sum of complex products as four real ones, which IREE vectorises."""

from math import prod

from conversion.dialects import complex
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Structured
from conversion.emit import Builder, Scalar
from conversion.emit.scalar import make_complex
from conversion.ir import Value
from conversion.targets.iree.dispatch import unfused
from typeconv import ComplexType

_LEAST_REUSE = 4
"""How often each element must be read, on average, for splitting it to pay."""


def split_complex_products(module: Module) -> None:
    for op in module.skim():
        if isinstance(op, Structured) and _is_complex_product(op) and _reuses_inputs(op):
            op.replace_with([_from_real_products(Builder.ahead_of(op), op)])


def real_parts(b: Builder, value: Value) -> list[Value]:
    """Splits a complex tensor into its real and imaginary parts, behind barriers.

    IREE fails on a part that it can trace back to where the number was put together.
    """
    element = value.type.element
    assert isinstance(element, ComplexType)
    value = unfused(b, value) if value.producer else value
    parts = (b.map([value], element.part, part) for part in (lambda z: z.real, lambda z: z.imag))
    return [unfused(b, part) for part in parts]


def _is_complex_product(op: Structured) -> bool:
    [body] = op.stored_regions
    if not op.results or [type(x) for x in body.body()] != [complex.Mul, complex.Add]:
        return False
    (product, total), args = body.body(), body.args
    return (
        op.operand_counts == (2, 1)
        and set(product.operands) == set(args[:2])
        and set(total.operands) == {product.result, args[2]}
        and body.yielded == total.results
    )


def _reuses_inputs(op: Structured) -> bool:
    if not all(x.type.is_static for x in op.operands):
        return bool(op.reductions)
    return prod(op.loop_sizes) > _LEAST_REUSE * sum(x.type.size for x in op.operands)


def _from_real_products(b: Builder, op: Structured) -> Value:
    [start], (lhs, rhs) = op.outputs, (real_parts(b, x) for x in op.inputs)
    zeros = b.full(b.shape(start), 0, lhs[0].type.element)
    sums = [
        b.generic([x, y], [zeros], op.maps, lambda x, y, total: total + x * y, op.reductions)[0]
        for x in lhs
        for y in rhs
    ]

    def joined(rr: Scalar, ri: Scalar, ir: Scalar, ii: Scalar, first: Scalar) -> Scalar:
        return first + make_complex(rr - ii, ri + ir)

    result = b.map([*(unfused(b, x) for x in sums), start], start.type.element, joined)
    return b.cast(result, op.result.type)
