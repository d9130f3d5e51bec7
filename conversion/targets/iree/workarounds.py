"""Valid IR on which IREE crashes or gives wrong values, rewritten into IR on which it does not."""

from collections.abc import Sequence

from conversion.dialects.linalg import Structured
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter, Target
from conversion.rewrite.rules import RuleSet

_rules = RuleSet()


def workarounds(target: Target) -> RuleSet:
    """Makes such IR illegal in the target, and gives the rules for it."""
    target.legal(Structured, when=_has_work)
    return _rules


def _has_work(op: Operation) -> bool:
    return isinstance(op, Structured) and 0 not in op.loop_sizes


@_rules.rule(Structured)
def without_work(op: Structured, new: Structured, b: Rewriter) -> Sequence[Value]:
    """IREE divides by the size of each loop."""
    return op.outputs
