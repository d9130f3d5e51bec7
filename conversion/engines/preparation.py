"""The engines know no derived op, so a module that has some is first written without them."""

from conversion.dialects.builtin import Module
from conversion.interfaces.traits import Derived
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.decompositions import decompositions
from conversion.transforms import expand_arithmetic, iree_meanings  # noqa: F401 (they add rules)
from conversion.transforms.dps import convert_to_dps


def runnable(module: Module) -> Module:
    if not any(isinstance(op, Derived) for op in module.skim()):
        return module
    module = module.clone()
    convert_to_dps(module, keep_from_elements=True)
    Conversion(Target().illegal(Derived), decompositions).apply(module)
    return module
