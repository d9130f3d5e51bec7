"""Machine vectors, for the native engine's hand-scheduled kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

from conversion.interfaces.verification import check_indices, check_types
from conversion.ir import Operation, Value, attribute, operand, operands
from conversion.ir.attribute_kinds import INT_LIST, Keyword
from typeconv import IndexType, MemRefType, Type, VectorType


class Load(Operation, name="vector.load"):
    """Reads consecutive elements."""

    source = operand(MemRefType)
    indices = operands(IndexType)
    syntax = "$source[$indices]$attrs : $type(source), $type(results)"

    def verify(self) -> None:
        check_indices(self, self.source, self.indices)


class Store(Operation, name="vector.store"):
    value = operand(VectorType)
    destination = operand(MemRefType)
    indices = operands(IndexType)
    result_count = 0
    syntax = "$value, $destination[$indices]$attrs : $type(destination), $type(value)"

    def verify(self) -> None:
        check_indices(self, self.destination, self.indices)


class Broadcast(Operation, name="vector.broadcast"):
    source = operand()
    pure = True
    syntax = "$source$attrs : $type(source) to $type(results)"

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [self.result.type.element])


class Shuffle(Operation, name="vector.shuffle"):
    """Picks lanes from two vectors, laid end to end."""

    first = operand(VectorType)
    second = operand(VectorType)
    mask = attribute(INT_LIST)
    pure = True
    syntax = "$first, $second $mask$attrs : $type(first), $type(second)"

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [operands[0].type.with_shape([len(attributes["mask"])])]

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [self.first.type] * 2)
        check_types(
            self, "results", self.results, self.implied_types(self.operands, self.attributes)
        )


class Bitcast(Operation, name="vector.bitcast"):
    """The same bits, as more or fewer lanes."""

    source = operand(VectorType)
    pure = True
    syntax = "$source$attrs : $type(source) to $type(results)"

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if source.size * source.width != result.size * result.width:
            raise self.error(f"cannot read {source} as {result}")


class Reduction(Operation, name="vector.reduction"):
    """Sums the lanes, in any order. Of MLIR's kinds of reduction, only `add` is supported."""

    source = operand(VectorType)
    kind = attribute(Keyword("#vector.kind", "add"))
    pure = True
    syntax = "<$kind>, $source$attrs : $type(source) into $type(results)"

    def verify(self) -> None:
        check_types(self, "results", self.results, [self.source.type.element])
