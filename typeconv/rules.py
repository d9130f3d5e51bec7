"""Ready-made rules for a TypeConverter."""

from typeconv.converter import TypeConverter
from typeconv.types import (
    IntegerType,
    QuantizedType,
    Signedness,
    TensorType,
    TupleType,
    Type,
)


def without_sign(type: Type) -> Type:
    element = type.element
    if isinstance(element, IntegerType) and element.signedness is not Signedness.SIGNLESS:
        return type.with_element(IntegerType(element.width))
    return type


def signless(type: Type, converter: TypeConverter) -> Type | None:
    """`ui32` and `si32` become `i32`, alone or as elements."""
    converted = without_sign(type)
    return None if converted is type else converter.convert_one(converted)


def detensorize(type: Type, converter: TypeConverter) -> Type | None:
    """A tensor of rank 0 becomes its converted element."""
    if isinstance(type, TensorType) and type.rank == 0:
        return converter.convert_one(type.element)
    return None


def quantized_storage(type: Type, converter: TypeConverter) -> Type | None:
    """A quantized element becomes the integer that stores it."""
    if isinstance(type.element, QuantizedType):
        return converter.convert_one(type.with_element(type.element.storage))
    return None


def drop_encoding(type: Type, converter: TypeConverter) -> Type | None:
    """A tensor loses its encoding, such as the bounds of its dynamic sizes."""
    if isinstance(type, TensorType) and type.encoding is not None:
        return converter.convert_one(TensorType(type.shape, type.element))
    return None


def flatten_tuples(type: Type, converter: TypeConverter) -> tuple[Type, ...] | None:
    """A tuple becomes its converted members, however deeply they nest."""
    if isinstance(type, TupleType):
        return converter.convert_signature(type.members).converted
    return None
