"""Ops whose meaning is defined elsewhere: by a function, or by a name."""

from conversion.dialects.func import CallLike
from conversion.ir import DictAttr, attribute, operands
from conversion.ir.kinds import BOOL, DICTIONARY, STRING, SYMBOL, SYMBOL_NAME
from hlo_frontend.dialect.base import HloOp


class Composite(CallLike, name="stablehlo.composite"):
    """A named op, with the function that it stands for."""

    composite_name = attribute(STRING, "name")
    callee = attribute(SYMBOL, "decomposition")
    options = attribute(DICTIONARY, "composite_attributes", default=DictAttr())
    syntax = "$composite_name{ $arguments}$attrs : $signature"


class CustomCall(HloOp, name="stablehlo.custom_call"):
    arguments = operands()
    target = attribute(SYMBOL_NAME, "call_target_name")
    has_side_effect = attribute(BOOL, default=False)
    result_count = None
    gives_tensors = False
    syntax = "$target($arguments)$attrs : $signature"

    @property
    def has_effects(self) -> bool:
        return self.has_side_effect or not self.results
