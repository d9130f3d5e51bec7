"""Cuts large factorizations into kernels that the threads and the vector units work well on."""

from conversion.algorithms.factorizations.blocked import gains_from_blocks, in_blocks
from conversion.algorithms.lines import finished
from conversion.codegen.marks import BLOCK
from conversion.dialects.builtin import Module
from conversion.dialects.factorizations import Factorization
from conversion.dialects.linalg import Structured
from conversion.emit import Builder
from conversion.ir import UNIT
from conversion.rewrite.passes import register_pass
from conversion.rewrite.rules import ops_between


@register_pass("codegen-block-factorizations")
def block_factorizations(module: Module) -> None:
    """Turns each large factorization on memrefs into a loop of small ones and matrix products."""
    for op in module.skim():
        if isinstance(op, Factorization) and not op.results and gains_from_blocks(op):
            b, previous = Builder.ahead_of(op), op.previous
            finished(b, op, (), in_blocks(op, b))
            if all(x.type.is_static for x in op.operands):
                for step in (x for built in ops_between(previous, op) for x in built.skim()):
                    if isinstance(step, Structured):
                        step.set_attribute(BLOCK, UNIT)
            op.erase()
