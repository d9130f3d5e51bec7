"""Reads the value of a constant, whichever op defines it."""

from conversion.ir import DenseElements, Operation, ScalarAttr, Value, attribute
from conversion.ir.attribute_kinds import TYPED
from typeconv import IntegerType


class ConstantLike(Operation):
    """An op whose one result is its `value` attribute."""

    value = attribute(TYPED)


def scalar_constant(value: Value) -> ScalarAttr | None:
    op = value.producer
    return op.value if isinstance(op, ConstantLike) and isinstance(op.value, ScalarAttr) else None


def dense_constant(value: Value) -> DenseElements | None:
    op = value.producer
    return (
        op.value if isinstance(op, ConstantLike) and isinstance(op.value, DenseElements) else None
    )


def integer_constant(value: Value, *, signed: bool = True) -> int | None:
    constant = scalar_constant(value)
    if constant is None or not isinstance(constant.type, IntegerType):
        return None
    top_bit = 1 << constant.type.width - 1
    return constant.bits - 2 * (constant.bits & top_bit) if signed else constant.bits
