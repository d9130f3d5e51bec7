"""Modules of higher layers that a low layer loads when it needs them.

The low layer does not know their names: `conversion/__init__.py` supplies those.
"""

from importlib import import_module
from types import ModuleType


class OnDemand:
    module_name: str

    def load(self) -> ModuleType:
        return import_module(self.module_name)


ALL_DIALECTS = OnDemand()
"""Loading it registers every op of the framework."""

ALL_PASSES = OnDemand()
"""Loading it registers every pass of the framework."""

PRINTER = OnDemand()
"""Its `print_op` gives the text of an op."""
