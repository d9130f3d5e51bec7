"""Why the ops that need other devices, or the host, cannot be lowered.

Normalization and `hlo-merge-devices` have already removed those that have a meaning here.
"""

from typing import NoReturn

from conversion.ir import Operation
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal
from hlo_frontend.dialect.distributed import (
    BundleDone,
    BundleStart,
    BundleUpdate,
    Collective,
    ProcessId,
    Transfer,
)
from hlo_frontend.dialect.sharding import ManualComputation
from hlo_frontend.lowering.base import lowerings

NOT_MERGED = (
    "it needs several devices: its shapes must fit their number, hlo-merge-devices must run first, "
    "and it must not be inside anything that is kept as a call"
)


@lowerings.rule(Collective, ProcessId, ManualComputation)
def needs_several_devices(op: Operation, new: Operation, b: Rewriter) -> NoReturn:
    raise Refusal(NOT_MERGED)


@lowerings.rule(BundleStart, BundleUpdate, BundleDone)
def unpaired_bundle(op: Operation, new: Operation, b: Rewriter) -> NoReturn:
    raise Refusal("a bundle must go straight from its async_start to an async_done of its results")


@lowerings.rule(Transfer)
def needs_the_host(op: Operation, new: Operation, b: Rewriter) -> NoReturn:
    raise Refusal("it exchanges data while the program runs; use arguments and results instead")
