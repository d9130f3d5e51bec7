"""Lets the caller stop a program in a loop that may never end, and between long kernels."""

from conversion.codegen.marks import entry_in
from conversion.codegen.ops import Poll
from conversion.dialects import linalg_ext, scf
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import Operation
from conversion.rewrite.passes import register_pass

# A poll reads the clock, which costs as much as a small kernel. The thread pool polls for itself.
_PERIOD_WITH_ARRAYS, _PERIOD_OF_SCALARS = 16, 4096

_SERIAL = linalg_ext.AlongAxis, linalg_ext.TopK, linalg_ext.Scatter
"""These may run for long without the thread pool, since a single line is not split into tasks."""
_SMALLEST_POLLED = 4096


@register_pass("codegen-insert-polls")
def insert_polls(module: Module) -> None:
    """Makes each loop of the program check periodically whether its caller wants it to stop."""
    ops = entry_in(module).skim()
    for loop in (inner for op in ops for inner in (op.walk() if _shares_a_while(op) else [op])):
        if isinstance(loop, scf.For | scf.While):
            if isinstance(loop, scf.For) and any(op.scalar_regions for op in loop.ancestors()):
                continue  # a short loop in a scalar body; a poll would prevent vectorisation
            has_arrays = any(isinstance(op, DestinationStyle) for op in loop.skim())
            period = _PERIOD_WITH_ARRAYS if has_arrays else _PERIOD_OF_SCALARS
            Builder.ahead_of(loop.regions[-1].terminator).create(
                Poll, attributes={"period": period}
            )
    for op in ops:
        if isinstance(op, _SERIAL) and not all(
            0 <= x.type.size < _SMALLEST_POLLED for x in op.operands
        ):
            assert op.next is not None
            Builder.ahead_of(op.next).create(Poll, attributes={"period": 1})


def _shares_a_while(op: Operation) -> bool:
    shared = (body for body in op.stored_regions if body.shared)
    return any(isinstance(inner, scf.While) for body in shared for inner in body.skim())
