"""Repeats what a rule built for an earlier op of the same form, at a third of the rule's cost."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Contraction
from conversion.ir import Operation, Value

_OPAQUE = Generic, Contraction, type(None)
"""The producers that a builder never looks into, as it does into constants and reshapes."""


def situation(op: Operation) -> Hashable:
    """All that a repeatable rule may depend on."""
    operands, key = op.operands, [op.parent, op.form()]
    for value in operands:
        is_opaque = isinstance(value.producer, _OPAQUE) and value.type.is_static
        key.append(operands.index(value) if is_opaque else value)
    return tuple(key)


class Replay:
    """The ops that replaced one op. The last of them gave all its results."""

    def __init__(self, operands: Sequence[Value], built: Sequence[Operation]) -> None:
        results = [result for op in built for result in op.results]
        own = {*operands, *results}
        self._outside = [value for op in built for value in op.operands if value not in own]
        slots = {value: slot for slot, value in enumerate([*operands, *self._outside, *results])}
        # Copies, since a later rule may change the ops themselves.
        self._steps = [
            (
                type(op)((), op.result_types, op.attributes, op.stored_regions),
                [slots[value] for value in op.operands],
            )
            for op in built
        ]

    def apply(self, op: Operation) -> None:
        """The op itself becomes the last, so its users need not change."""
        assert op.parent is not None
        values = op.operands + self._outside
        *first_steps, (last, last_slots) = self._steps
        for model, slots in first_steps:
            operands = map(values.__getitem__, slots)
            kind, regions = type(model), model.stored_regions
            copy = kind(operands, model.result_types, model.attributes, regions, op.location)
            op.parent.insert(copy, op)
            values += copy.results
        op.__class__, op.attributes = type(last), last.attributes.copy()
        op.stored_regions = last.stored_regions
        op.set_operands(map(values.__getitem__, last_slots))
