"""Reshapes in place of copies, and as few of them as will do."""

from collections.abc import Iterator, Sequence

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic
from conversion.emit import Builder
from conversion.interfaces import shaped
from conversion.ir import Operation, Value
from conversion.rewrite.rules import Refusal, RuleSet, require
from conversion.transforms.canonicalize import merge_reshapes

reshape_rules = RuleSet()
reshape_rules.rule(tensor.CollapseShape, tensor.ExpandShape)(merge_reshapes)


def reshape_candidates(ops: Sequence[Operation]) -> Iterator[Operation]:
    """Yields the copies and the pairs of reshapes.

    It is lazy, so each op is tested after those before it have changed.
    """
    for op in (op for op in ops if op.parent is not None):
        if (kind := type(op)) is Generic:
            if len(op.operands) == 2 and op.stored_regions[0].first is op.stored_regions[0].last:
                yield op
        elif kind is tensor.CollapseShape or kind is tensor.ExpandShape:
            inner = type(op.operands[0].producer)
            if inner is kind or inner is tensor.ExpandShape:
                yield op


@reshape_rules.rule(Generic)
def copy_to_reshape(op: Generic, b: Builder) -> Value:
    [body] = op.stored_regions
    is_copy = body.first is body.last and body.yielded == body.args[:1] and len(op.operands) == 2
    require(is_copy and op.results and not op.attributes.get("library_call"), "it is not a copy")
    source, result = op.operands[0], op.result.type
    if op.maps[0] is op.maps[1] and op.maps[0].is_permutation and source.type is result:
        return source
    require(source.type.rank and source.type.size == result.size > 0, "it repeats elements")
    read, written = (
        [place for place, size in zip(places.results, x.type.shape, strict=True) if size != 1]
        for places, x in zip(op.maps, op.operands, strict=True)
    )
    require(read == written and op.maps[1].is_permutation, "it reorders elements")
    return b.reshape(source, result.shape)


@reshape_rules.rule(tensor.CollapseShape)
def reshape_at_once(op: tensor.CollapseShape, b: Builder) -> Value:
    """Merges an expansion and a collapse into at most a collapse and then an expansion."""
    inner = op.source.producer
    if not isinstance(inner, shaped.Expand) or min(inner.source.type.size, op.source.type.size) < 1:
        raise Refusal("its source is not a static expansion")
    return b.reshape(inner.source, op.result.type.shape)
