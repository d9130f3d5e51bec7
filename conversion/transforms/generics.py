"""What the passes that rebuild structured ops share."""

from collections.abc import Callable, Iterable, Sequence

from conversion.dialects.linalg import (
    Generic,
    IndexedGeneric,
    Structured,
    as_plain_generic,
    index_ops,
)
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Operation, Value
from conversion.rewrite.rules import RuleSet, require

Counters = Callable[[Sequence[Dim]], Sequence[Dim]]
"""Gives an op's old loop counters from its new ones."""

plain_form_rules = RuleSet()
"""Rules that rewrite the older forms of a generic into the one that stock MLIR knows."""


@plain_form_rules.rule(Generic, IndexedGeneric, benefit=9)
def to_plain_generic(op: Generic | IndexedGeneric, b: Builder) -> Sequence[Value]:
    require(is_old_form(op), "it has a region, and gets no counters as arguments")
    return b.insert(as_plain_generic(op)).results


def is_old_form(op: Operation) -> bool:
    return isinstance(op, IndexedGeneric) or (isinstance(op, Generic) and "fun" in op.attributes)


def with_loops(
    b: Builder,
    op: Structured,
    operands: Sequence[Value],
    maps: Sequence[AffineMap],
    reductions: Iterable[int],
    counters: Counters = lambda same: same,
) -> Generic:
    """A generic with the body of `op`, over other operands and loops."""

    def body(*elements: Scalar) -> list[Scalar]:
        return b.inline(op.body, elements, counters([*map(b.loop_index, range(maps[0].dim_count))]))

    region = b.scalar_region(op.body.arg_types, body) if index_ops(op.body) else op.body
    count = len(op.inputs)
    b.generic(operands[:count], operands[count:], maps, region, reductions)
    built = b.before.previous if b.before else b.region.last
    assert isinstance(built, Generic)
    return built
