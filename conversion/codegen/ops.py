"""The ops that only the native engine uses."""

from conversion.ir import Operation, operand
from typeconv import MemRefType


class Flatten(Operation, name="native.flatten"):
    """A memref as a line of elements that begins at its first, and the stride of each axis."""

    source = operand(MemRefType)
    result_count = None
    pure = True
