"""Cuts large factorizations into kernels that the threads and the vector units work well on."""

from conversion.algorithms.factorizations.blocked import gains_from_blocks, in_blocks
from conversion.algorithms.lines import finished
from conversion.dialects.builtin import Module
from conversion.dialects.factorizations import Factorization
from conversion.emit import Builder
from conversion.rewrite.passes import register_pass


@register_pass("codegen-block-factorizations")
def block_factorizations(module: Module) -> None:
    """Turns each large factorization on memrefs into a loop of small ones and matrix products."""
    for op in module.skim():
        if isinstance(op, Factorization) and not op.results and gains_from_blocks(op):
            b = Builder.ahead_of(op)
            finished(b, op, (), in_blocks(op, b))
            op.erase()
