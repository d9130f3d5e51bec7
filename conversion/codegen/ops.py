"""The ops that only code generation uses."""

from collections.abc import Sequence

from conversion.dialects.linalg_ext import OPERANDS, ExtOp
from conversion.ir import Operation, Value, attribute, operand
from conversion.ir.attribute_kinds import INT, INT_LIST, Keyword
from typeconv import MemRefType


class Flatten(Operation, name="codegen.flatten"):
    """Gives a 1-D view of a memref from its first element on, and the stride of each axis."""

    source = operand(MemRefType)
    result_count = None
    pure = True


class Size(Operation, name="codegen.size"):
    """A constant index that no op folds."""

    value = attribute(INT)
    pure = True


class Poll(Operation, name="codegen.poll"):
    """On every `period`-th execution, asks the caller whether to stop the program."""

    period = attribute(INT)
    result_count = 0


class Clock(Operation, name="codegen.clock"):
    """The time in nanoseconds, as an index."""


class FftLines(ExtOp, name="codegen.fft_lines"):
    """Transforms the middle one of three axes, in one stage for each radix.

    Its other inputs are the roots of unity of the signal's length, and the place at which the
    stages leave each bin. A real signal is twice as long as the product of the radices.
    """

    kind = attribute(Keyword("#linalg_ext.fft_kind", "FFT IFFT RFFT IRFFT"))
    radices = attribute(INT_LIST)
    counts = (3, 1)
    syntax = f"$kind radices = $radices{OPERANDS}$results"

    def replaceable_inputs(self) -> Sequence[Value]:
        """The signal may be overwritten, since lines are read whole before they are written."""
        return self.inputs[:1]
