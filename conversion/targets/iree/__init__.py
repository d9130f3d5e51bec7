"""IREE 3.14: its own `linalg_ext` ops where they mean what ours do, and loops elsewhere."""

import warnings

from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.passes import register_pass
from conversion.targets.iree.aliasing import separate_tensors
from conversion.targets.iree.carries import hide_offsets, widen_carries
from conversion.targets.iree.complex_products import split_complex_products
from conversion.targets.iree.convolutions import reshape_convolutions
from conversion.targets.iree.extensions import extension_rules
from conversion.targets.iree.fourier import fourier_rules
from conversion.targets.iree.functions import REPAIRS
from conversion.targets.iree.loops import loop_rules
from conversion.targets.iree.wide_complex import wide_complex_rules
from conversion.targets.iree.workarounds import boolean_rules, workarounds
from conversion.targets.repairs import repairs
from conversion.targets.upstream import upstream_rules
from conversion.transforms.narrow_floats import emulation
from typeconv import FloatType, IntegerType, TensorType


@register_pass("legalize-to-iree")
def legalize_to_iree(module: Module) -> None:
    """Rewrites what IREE cannot compile, or would compile wrongly."""
    split_complex_products(module)
    reshape_convolutions(module)
    legality = Target().illegal(ext.ExtOp)
    narrow_rules = emulation(legality, lambda type: type.width < 16)
    rules = loop_rules + fourier_rules + extension_rules + boolean_rules + narrow_rules
    rules = upstream_rules + rules
    Conversion(legality, rules + repairs(legality, REPAIRS), local_conditions=True).apply(module)
    Conversion(plain := Target(), workarounds(plain), local_conditions=True).apply(module)
    Conversion(fillable := Target(), wide_complex_rules(fillable)).apply(module)
    for function in module.body:
        if isinstance(function, Func):
            separate_tensors(function.body)
            hide_offsets(function)
            widen_carries(function.body)
            if function.is_public:
                _warn_of_packing(function)


def _warn_of_packing(function: Func) -> None:
    for type in (*function.type.inputs, *function.type.results):
        is_numbers = isinstance(type, TensorType) and isinstance(
            type.element, IntegerType | FloatType
        )
        if is_numbers and 1 < type.width < 8:
            message = f"IREE packs {type} several elements to a byte, and needs whole bytes"
            warnings.warn(f"{message}; prefer 8 bits in a signature", stacklevel=1)
