"""The loops of one op on arrays. Each kind of kernel is a rule, in a file of this folder."""

from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.subroutines import Subroutines
from conversion.dialects.linalg_ext import LibraryCall
from conversion.ir import Operation
from conversion.rewrite.greedy import apply_once
from conversion.rewrite.rules import Refusal
from conversion.runtime.machine import Machine

for _module in iter_modules(__path__, f"{__name__}."):
    import_module(_module.name)


def write_kernel(
    op: Operation, machine: Machine, subroutines: Subroutines, fill: Operation | None = None
) -> None:
    """Replaces an op by the loops of the first kernel rule that takes it.

    `fill` is the op that initialises its output. An op that no rule takes becomes plain loops in a
    later pass.
    """
    if not _must_keep_order(op):
        with suppress(Refusal):
            apply_once(op, kernel_rules, KernelBuilder(op, machine, subroutines, fill))
    if fill is not None and fill.parent is not None:
        write_kernel(fill, machine, subroutines)


def _must_keep_order(op: Operation) -> bool:
    """Whether the op has side effects, so that no rule may reorder or parallelise its loops."""
    return any(isinstance(inner, LibraryCall) and inner.has_side_effect for inner in op.skim())
