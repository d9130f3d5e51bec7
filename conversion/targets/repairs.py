"""Replaces the scalar ops that a target would get wrong."""

from collections.abc import Callable, Mapping

from conversion.emit import Scalar, where
from conversion.emit import functions as f
from conversion.interfaces.elementwise import Elementwise
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Rewriter, Target
from conversion.rewrite.rules import RuleSet, require
from typeconv import Type

Repairs = Mapping[tuple[type[Operation], Type], Callable[..., Scalar]]

APPROXIMATE = {"fastmath": "afn"}
"""Marks an op whose operands are where the target's own formula holds."""


def repairs(
    legality: Target, table: Repairs, is_harmless: Callable[[Operation], bool] = lambda op: False
) -> RuleSet:
    """Makes the table's ops illegal, and gives the rules for them."""
    rules, kinds = RuleSet(), list(dict.fromkeys(kind for kind, _ in table))

    def is_sound(op: Operation) -> bool:
        if (type(op), op.result.type) not in table:
            return op.result.type.width >= 16
        return op.attributes == APPROXIMATE or is_harmless(op)

    legality.legal(*kinds, when=is_sound)

    @rules.rule(*kinds, benefit=3)
    def repair(op: Elementwise, new: Elementwise, b: Rewriter) -> Value:
        require((type(op), op.result.type) in table, "its type must be widened first")
        return table[type(op), op.result.type](*map(b.scalar, op.operands)).value

    return rules


def expm1(x: Scalar) -> Scalar:
    """Kahan's formula for exp(x) - 1, in which the rounding error of exp(x) cancels."""
    grown = f.exp(x)
    return where(abs(x) < 1, where(grown.eq(1), x, (grown - 1) * x / f.log(grown)), grown - 1)
