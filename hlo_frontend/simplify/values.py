"""Queries on HLO values, and builders for the few HLO ops that simplification makes."""

from collections.abc import Callable, Sequence

from conversion.emit import Builder
from conversion.ir import DenseElements, Number, Operation, Region, Value
from hlo_frontend.dialect.base import Return, scalar_tensor
from hlo_frontend.dialect.control import If
from hlo_frontend.dialect.elementwise import Compare, Or
from hlo_frontend.dialect.movement import AnyBroadcast, AnyReshape, Constant, Reshape, Transpose
from hlo_frontend.dialect.reduction import Reduce, applying
from typeconv import I1, QuantizedType, TensorType, Type

LAYOUT_OPS = AnyBroadcast, AnyReshape, Transpose


def is_plain(op: Operation) -> bool:
    """Whether the op may be removed or moved: it is not quantized, and has no size to check."""
    has_checks = not op.verified_by_form  # it takes sizes as operands
    for value in (*op.operands, *op.results):
        type = value.type
        if not isinstance(type, TensorType) or isinstance(type.element, QuantizedType):
            return False
        has_checks = has_checks or not type.is_static
    return not has_checks or _has_asserted_sizes(op)


def _has_asserted_sizes(op: Operation) -> bool:
    """Whether the op is in a symbolic export, whose argument checks imply all others."""
    return any(x.attributes.get("jax.uses_shape_polymorphism") for x in op.ancestors())


def before_layout(value: Value) -> Value:
    """The value whose elements this one only moves or repeats, with no size to check."""
    while isinstance(value.producer, LAYOUT_OPS) and is_plain(value.producer):
        value = value.producer.source
    return value


def uniform(value: Value) -> Number | None:
    """The one number that a constant tensor holds everywhere."""
    op = before_layout(value).producer
    return op.value.scalar().value if isinstance(op, Constant) and op.value.is_splat else None


def is_zero(value: Value) -> bool:
    """Whether it is 0 everywhere, and nowhere -0."""
    op = before_layout(value).producer
    return isinstance(op, Constant) and uniform(value) == 0 and not any(op.value.data)


def filled(b: Builder, number: Number, type: Type) -> Value:
    value = DenseElements.of([number], type.element, type.shape)
    return b.emit(Constant, [], type, {"value": value})


def reshaped(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    type = value.type.with_shape(shape)
    return value if type is value.type else b.emit(Reshape, [value], type)


def transposed(b: Builder, value: Value, axes: Sequence[int]) -> Value:
    if list(axes) == sorted(axes):
        return value
    type = value.type.with_shape(value.type.shape[axis] for axis in axes)
    return b.emit(Transpose, [value], type, {"permutation": tuple(axes)})


def anywhere(b: Builder, value: Value, direction: str, number: float, order: str) -> Value:
    """Whether any element compares so with the number."""
    attributes = {"comparison_direction": direction, "compare_type": order}
    sides = [value, filled(b, number, value.type)]
    holds = b.emit(Compare, sides, value.type.with_element(I1), attributes)
    flag, axes = scalar_tensor(I1), {"dimensions": tuple(range(value.type.rank))}
    return b.create(Reduce, [holds, filled(b, 0, flag)], [flag], axes, [applying(Or, I1)]).result


def either(b: Builder, flag: Value, *branches: Callable[[], Value]) -> Value:
    """Builds an `if` on the flag, with a function to build each branch."""
    regions = [Region(), Region()]
    for region, build in zip(regions, branches, strict=True):
        with b.inside(region):
            b.create(Return, [build()])
    return b.create(If, [flag], [regions[0].yielded[0].type], {}, regions).result
