"""Checks that the verifiers of several dialects make."""

from __future__ import annotations

from collections.abc import Sequence

from conversion.ir import Operation, Region, Value
from conversion.ir.blocks import exits_of
from typeconv import ComplexType, FloatType, IndexType, IntegerType, MemRefType, Signedness, Type
from typeconv.types import spell_types


def check_element(op: Operation, type: Type, kind: type[Type]) -> None:
    if isinstance(type, MemRefType):
        raise op.error(f"works on values, not on the buffer {type}")
    element = type.element
    signed = isinstance(element, IntegerType) and element.signedness is not Signedness.SIGNLESS
    if not isinstance(element, kind) or (signed and kind is IntegerType):
        names = {IntegerType: "signless integers", FloatType: "floats", IndexType: "indices"}
        wanted = "complex numbers" if kind is ComplexType else names[kind]
        raise op.error(f"works on {wanted}, not on {type}")


def check_types(op: Operation, what: str, values: Sequence[Value], types: Sequence[Type]) -> None:
    found = [value.type for value in values]
    if found != list(types):
        raise op.error(f"has {what} of types ({spell_types(found)}), not ({spell_types(types)})")


def check_region(
    op: Operation, region: Region, arguments: Sequence[Type], yielded: Sequence[Type]
) -> None:
    check_types(op, "region arguments", region.args, arguments)
    for end in exits_of(region):
        check_types(op, "yielded values", end.operands, yielded)


def check_indices(op: Operation, container: Value, indices: Sequence[Value]) -> None:
    if len(indices) != container.type.rank:
        raise op.error(f"has {len(indices)} indices for {container.type}")
