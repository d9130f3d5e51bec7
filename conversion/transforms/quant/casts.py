"""What the lowerings of quantizing casts share."""

from collections.abc import Callable

from conversion.dialects import quant
from conversion.emit import Builder, Scalar
from conversion.ir import AffineMap, DenseElements, Operation, Value
from conversion.ir.affine import dim
from conversion.rewrite.rules import RuleSet, require
from typeconv import QuantizedType, SubChannelType, TensorType, Type
from typeconv.rules import without_sign

Formula = Callable[[Scalar, Scalar, Scalar], Scalar]
"""A function of an element, its scale and its zero point."""


cast_rules = RuleSet()


@cast_rules.rule(quant.StorageCast)
def cancel_storage_casts(op: quant.StorageCast, b: Builder) -> Value | None:
    original = op.fold()
    require(original, "it does not undo another storage cast")
    return original


def is_narrowed(type: QuantizedType) -> bool:
    return (type.storage_min, type.storage_max) != (type.storage.min, type.storage.max)


def storage_of(b: Builder, value: Value, type: QuantizedType) -> Value:
    return b.emit(quant.StorageCast, [value], value.type.with_element(without_sign(type.storage)))


def quantized_element(op: Operation, type: Type) -> QuantizedType:
    if type is not type.element and not isinstance(type, TensorType):
        raise op.error(f"can be lowered only on scalars and ranked tensors, not on {type}")
    assert isinstance(type.element, QuantizedType)
    return type.element


def shaped_like(source: Value, element: Type) -> Type:
    return source.type.with_element(without_sign(element))


def per_axis(
    b: Builder, formula: Formula, source: Value, type: QuantizedType, integer: Type, element: Type
) -> Value:
    assert type.axis is not None
    rank, shape, places = source.type.rank, [len(type.scales)], [dim(type.axis)]
    if isinstance(type, SubChannelType):
        shape = [type.grid[axis] for axis, _ in sorted(type.blocks)]
        places = [dim(axis) // size for axis, size in sorted(type.blocks)]
    tables = [
        b.materialize(DenseElements.of(numbers, number_type, shape))
        for numbers, number_type in ((type.scales, type.expressed), (type.zero_points, integer))
    ]
    maps = [AffineMap.identity(rank), *[AffineMap.of(rank, places)] * 2]
    result = b.map([source, *tables], element, formula, shape=b.shape(source), maps=maps)
    return b.cast(result, shaped_like(source, element))
