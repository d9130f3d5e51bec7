"""Machine vectors, for the native engine's hand-scheduled kernels."""

from conversion.dialects.common import check_indices, check_types
from conversion.ir import Operation, operand, operands
from typeconv import IndexType, MemRefType, VectorType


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
