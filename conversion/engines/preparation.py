"""The engines know no derived op, so a module that has some is first written without them."""

from conversion.dialects.builtin import Module
from conversion.interfaces.traits import Derived
from conversion.rewrite.conversion import Conversion, Target
from conversion.targets.iree.meanings import iree_meanings
from conversion.transforms.dps import convert_to_dps
from conversion.transforms.expand_arithmetic import derived_rules


def without_derived_ops(module: Module) -> Module:
    module = module.clone()
    convert_to_dps(module, keep_from_elements=True)
    Conversion(Target().illegal(Derived), derived_rules + iree_meanings).apply(module)
    return module
