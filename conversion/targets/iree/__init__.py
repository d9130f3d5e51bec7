"""IREE 3.14: its own `linalg_ext` ops where they mean what ours do, and loops elsewhere."""

from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.passes import register_pass
from conversion.targets.iree.aliasing import separate_tensors
from conversion.targets.iree.dispatch import dispatch_rules
from conversion.targets.iree.extensions import extension_rules
from conversion.targets.iree.functions import REPAIRS
from conversion.targets.iree.workarounds import boolean_rules, workarounds
from conversion.targets.repairs import repairs
from conversion.targets.upstream import upstream_rules
from conversion.transforms.narrow_floats import emulation


@register_pass("legalize-to-iree")
def legalize_to_iree(module: Module) -> None:
    """Leaves only what IREE compiles, and compiles right."""
    target = Target().illegal(ext.ExtOp)
    narrow_rules = emulation(target, lambda type: type.width < 16)
    rules = upstream_rules + dispatch_rules + extension_rules + boolean_rules + narrow_rules
    Conversion(target, rules + repairs(target, REPAIRS)).apply(module)
    Conversion(plain := Target(), workarounds(plain)).apply(module)
    separate_tensors(module)
