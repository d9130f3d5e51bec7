"""Makes one ordinary program of a program for several devices.

Normalization calls `survey` when it meets an op that concerns devices, and the pass does the rest.
A module that has no such op loads nothing but this file.
"""

from conversion.dialects.builtin import Module
from conversion.rewrite.passes import register_pass
from hlo_frontend.dialect.distributed import DEVICE_GRID


@register_pass("hlo-merge-devices")
def merge_devices(module: Module) -> None:
    """Copies the work of each device into one program. It follows `hlo-normalize`."""
    if DEVICE_GRID in module.attributes:
        from hlo_frontend.sharded.functions import merge_functions

        merge_functions(module)
