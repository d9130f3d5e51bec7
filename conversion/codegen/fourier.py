"""Fourier transforms as plain IR, for a program that has no host to call."""

from conversion.algorithms.fourier import fft
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import Fft
from conversion.rewrite.conversion import Conversion, Target
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import RuleSet
from conversion.transforms.fusion import fuse_without_repeats

rules = RuleSet()
rules.rule(Fft)(lambda op, new, b: fft(op, b))


@register_pass("codegen-expand-fft")
def expand_fft(module: Module) -> None:
    """Writes each `linalg_ext.fft` as generics, so that it calls no routine."""
    if any(isinstance(op, Fft) for op in module.skim()):
        Conversion(Target().illegal(Fft), rules).apply(module)
        fuse_without_repeats(module)
