"""The ops that only code generation uses."""

from conversion.ir import Operation, attribute, operand
from conversion.ir.attribute_kinds import INT
from typeconv import MemRefType


class Flatten(Operation, name="codegen.flatten"):
    """A memref as a line of elements that begins at its first, and the stride of each axis."""

    source = operand(MemRefType)
    result_count = None
    pure = True


class Poll(Operation, name="codegen.poll"):
    """Once in `period` times that it is reached, stops the program if its caller says so."""

    period = attribute(INT)
    result_count = 0


class Clock(Operation, name="codegen.clock"):
    """The time in nanoseconds, as an index."""
