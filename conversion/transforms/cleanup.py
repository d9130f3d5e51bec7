"""Passes that remove what is unused or repeated."""

from conversion.dialects.builtin import Module
from conversion.ir.redundancy import eliminate_common_subexpressions, eliminate_dead_code
from conversion.rewrite.passes import register_pass


@register_pass("cse")
def cse(module: Module) -> None:
    """Removes dead ops, and merges ops that compute the same."""
    eliminate_dead_code(module.body)
    eliminate_common_subexpressions(module.body)


@register_pass("dce")
def dce(module: Module) -> None:
    """Removes ops that have no effect and whose results are unused."""
    eliminate_dead_code(module.body)
