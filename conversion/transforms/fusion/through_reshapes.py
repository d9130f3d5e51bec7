"""Moves just those reshapes that stand between two ops which could fuse."""

from contextlib import suppress

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic
from conversion.emit import Builder
from conversion.interfaces import shaped
from conversion.ir import Operation
from conversion.ir.redundancy import erase_unused
from conversion.rewrite.rules import Refusal, require
from conversion.transforms.fusion.elementwise import is_elementwise, is_free
from conversion.transforms.fusion.expansion import expand_consumer, expand_producer
from conversion.transforms.fusion.reshapes import sole_producer


def move_reshapes_aside(reshapes: list[Operation]) -> bool:
    """Moves reshapes out from between fusible ops, and says whether any moved.

    An expansion only ever moves up, and a collapse down.
    """
    b, pending, moved = Builder(), reshapes[::-1], False
    while pending:
        reshape = pending.pop()
        if isinstance(reshape, shaped.Reshape) and reshape.parent is not None:
            with suppress(Refusal):
                pending += _move(b, reshape)
                moved = True
    return moved


def _move(b: Builder, reshape: shaped.Reshape) -> list[Operation]:
    """Moves one reshape.

    Gives the ops around the expanded op, which may be reshapes to move next.
    """
    producer = sole_producer(reshape)
    require(is_elementwise(producer), "its producer is not elementwise")
    require(len(reshape.result.users) == 1, "it has several users")
    (consumer, position), *_ = reshape.result.uses
    if not isinstance(consumer, Generic) or position >= len(consumer.inputs):
        raise Refusal("its user is not a generic that reads it")
    streams = consumer.maps[position].is_permutation and consumer.parent is reshape.parent
    require(streams or (reshape.expands and is_free(producer)), "it would repeat work")
    replaced: Operation
    if isinstance(reshape, tensor.ExpandShape):
        b.move_before(reshape)
        replaced, values = reshape, [expand_producer(b, producer, reshape)]
        around = [x.producer for x in values[0].producer.operands] if values[0].producer else []
    else:
        assert isinstance(reshape, tensor.CollapseShape)
        b.move_before(consumer)
        replaced, values = consumer, list(expand_consumer(b, consumer, position, reshape))
        wide = values[0].producer.operands[0].producer if values[0].producer else None
        around = [x.producer for x in (*values, *(wide.operands if wide else ()))]
    for result, value in zip(replaced.results, values, strict=True):
        result.replace_with(value)
    erase_unused(replaced)
    return [op for op in around if op is not None]
