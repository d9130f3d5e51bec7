"""Gives the result of a rewrite the locations of the producers that the rule folded into it."""

from collections.abc import Sequence

from conversion.diagnostics.location import fuse
from conversion.ir import Operation, Value


def credit_absorbed(
    old_operands: Sequence[Value], new_ops: Sequence[Operation], heirs: Sequence[Operation]
) -> None:
    """Adds the locations of absorbed producers to those of the `heirs`.

    A producer is absorbed if the new ops read its operands, and no longer its result.
    """
    read = {value for op in new_ops for value in op.operands}
    producers = [value.producer for value in old_operands if value not in read]
    absorbed = [
        op.location
        for op in producers
        if op and op.location and not op.location.is_shared and not read.isdisjoint(op.operands)
    ]
    for heir in heirs if absorbed else ():
        heir.location = fuse(heir.location, absorbed)
