"""Rewrites what our engines cannot run directly: derived ops and declared callbacks."""

from conversion.dialects.builtin import Module
from conversion.interfaces.traits import Derived
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.decompositions import decompositions
from conversion.transforms import expand_arithmetic, iree_meanings  # noqa: F401 (they add rules)
from conversion.transforms.callbacks import call_routines, declared_routines
from conversion.transforms.dps import convert_to_dps


def runnable(module: Module) -> Module:
    if not declared_routines(module) and not any(isinstance(x, Derived) for x in module.skim()):
        return module
    module = module.clone()
    call_routines(module)
    convert_to_dps(module, keep_from_elements=True)
    Conversion(Target().illegal(Derived), decompositions).apply(module)
    return module
