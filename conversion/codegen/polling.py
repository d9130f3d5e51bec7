"""Lets the caller stop a program in a loop that may never end."""

from conversion.codegen.marks import entry_in
from conversion.codegen.ops import Poll
from conversion.dialects import scf
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.interfaces.traits import DestinationStyle
from conversion.rewrite.passes import register_pass

# A poll reads the clock, which costs as much as a small kernel. The thread pool polls for itself.
_PERIOD_WITH_ARRAYS, _PERIOD_OF_SCALARS = 16, 4096


@register_pass("codegen-insert-polls")
def insert_polls(module: Module) -> None:
    """Makes each of the program's own loops ask, now and then, whether to stop."""
    for loop in entry_in(module).walk():
        if isinstance(loop, scf.For | scf.While):
            if isinstance(loop, scf.For) and any(op.scalar_regions for op in loop.ancestors()):
                continue  # a short one of ours, around which the loop may vectorise
            has_arrays = any(isinstance(op, DestinationStyle) for op in loop.skim())
            period = _PERIOD_WITH_ARRAYS if has_arrays else _PERIOD_OF_SCALARS
            Builder.ahead_of(loop.regions[-1].terminator).create(
                Poll, attributes={"period": period}
            )
