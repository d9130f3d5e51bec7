"""A dot's `algorithm`: its operands are rounded, or split into components, before they multiply."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ldexp

from conversion.emit import Builder, Scalar, clamp, where
from conversion.emit import functions as f
from conversion.emit.scalar import make_complex
from conversion.ir import Value
from hlo_frontend.dialect.precision import TF32, DotAlgorithm
from hlo_frontend.lowering.base import converted_to
from hlo_frontend.lowering.scalar.conversion import convert
from typeconv import F32, F64, ComplexType, FloatType, Type

Product = Callable[[Sequence[Value], Sequence[Type]], Value]
"""Contracts two tensors, given their element types and that of the result."""

_TF32_MANTISSA_BITS = 10
_COMPONENT_PAIRS = (0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2)
"""Pairs of components, largest product first. An algorithm of n operations takes the first n."""


def product_by_algorithm(
    b: Builder,
    algorithm: DotAlgorithm,
    inputs: Sequence[Value],
    elements: Sequence[Type],
    product: Product,
) -> Value:
    """Multiplies as the algorithm says.

    `elements` are the original element types of the inputs and of the result.
    """
    *factors, result = elements
    accumulation = FloatType(algorithm.accumulation_type)
    is_complex = any(isinstance(x, ComplexType) for x in factors)
    total = ComplexType(F64 if accumulation is F64 else F32) if is_complex else accumulation
    pairs = _COMPONENT_PAIRS[: algorithm.num_primitive_operations]
    precisions = algorithm[:2]

    if len(pairs) == 1 and TF32 not in precisions and not is_complex:
        types = list(map(FloatType, precisions))  # a backend may have instructions for these
        rounded = [converted_to(b, *each) for each in zip(inputs, factors, types, strict=True)]
        return converted_to(b, product(rounded, [*types, total]), total, result)

    def components(source: Value, element: Type, precision: str) -> list[Value]:
        def component(position: int, x: Scalar) -> Scalar:
            x = convert(x.viewed_as(element), total)
            if len(pairs) == 1:
                return _by_parts(x, partial(_rounded, precision))
            return _by_parts(x, partial(_component, precision, position))

        count = 1 + max(map(max, pairs))
        return [b.map([source], total, partial(component, i)) for i in range(count)]

    def added(leading: Scalar, *corrections: Scalar) -> Scalar:
        whole = leading
        if corrections:  # an infinity times a component of 0 would make NaN of an infinite sum
            whole += sum(reversed(corrections[:-1]), corrections[-1])
            whole = where(f.is_finite(leading.real) & f.is_finite(leading.imag), whole, leading)
        return _by_parts(whole, partial(_rounded, accumulation.name))

    lhs, rhs = map(components, inputs, factors, precisions)
    products = [product([lhs[i], rhs[j]], [total] * 3) for i, j in pairs]
    return converted_to(b, b.map(products, total, added), total, result)


def _by_parts(x: Scalar, function: Callable[[Scalar], Scalar]) -> Scalar:
    if isinstance(x.type, ComplexType):
        return make_complex(function(x.real), function(x.imag))
    return function(x)


def _rounded(precision: str, x: Scalar) -> Scalar:
    if precision == TF32:
        return _with_mantissa(x, _TF32_MANTISSA_BITS)
    return x.to(FloatType(precision)).to(x.type)


def _component(precision: str, position: int, x: Scalar) -> Scalar:
    """The component of an f32 at `position`: the rounded remainder after the earlier ones.

    They keep f32's range: the f8 algorithms scale their operands so that none overflows.
    """
    bits = _TF32_MANTISSA_BITS if precision == TF32 else FloatType(precision).format.mantissa_bits
    largest = ldexp(2 - 2.0**-bits, F32.format.bias)
    part = where(f.is_finite(x), _with_mantissa(clamp(-largest, x, largest), bits), x)
    for _ in range(position):
        x = x - part
        part = _with_mantissa(x, bits)
    return part


def _with_mantissa(x: Scalar, kept: int) -> Scalar:
    """Rounds to the nearest number with so many mantissa bits, and a tie to the even one."""
    bits, dropped = f.bits_of(x), x.float_type.format.mantissa_bits - kept
    bits = bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) & -(1 << dropped)
    return where(f.is_nan(x), x, bits.bitcast(x.type))
