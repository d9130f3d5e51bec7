"""Why the ops that need other devices, or the host, cannot be lowered.

Normalization has already removed those that make sense on one device.
"""

from typing import NoReturn

from conversion.ir import Operation
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal
from hlo_frontend.dialect.distributed import Collective, ProcessId, Transfer
from hlo_frontend.dialect.sharding import ManualComputation
from hlo_frontend.lowering.base import lowerings


@lowerings.rule(Collective, ProcessId, ManualComputation)
def needs_several_devices(op: Operation, new: Operation, b: Rewriter) -> NoReturn:
    raise Refusal(
        "it needs several devices; export for a mesh of one device, or use vmap with an axis_name"
    )


@lowerings.rule(Transfer)
def needs_the_host(op: Operation, new: Operation, b: Rewriter) -> NoReturn:
    raise Refusal("it exchanges data while the program runs; use arguments and results instead")
