"""The engines know no derived op, so a module that has some is first written without them."""

from conversion.dialects.builtin import Module
from conversion.dialects.common import Derived
from conversion.rewrite.conversion import Conversion, Target
from conversion.targets.iree.meanings import iree_meanings
from conversion.transforms.dps import convert_to_dps
from conversion.transforms.expand_arithmetic import derived_rules


def runnable(module: Module) -> Module:
    if not any(isinstance(op, Derived) for op in module.skim()):
        return module
    module = module.clone()
    convert_to_dps(module, keep_from_elements=True)
    Conversion(Target().illegal(Derived), derived_rules + iree_meanings).apply(module)
    return module
