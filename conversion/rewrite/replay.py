"""Repeats what a rule built for an earlier op of the same form, at a third of the rule's cost."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Contraction
from conversion.dialects.tensor import ExtractSlice, InsertSlice
from conversion.interfaces.shaped import Reshape
from conversion.ir import Operation, Value
from typeconv import DYNAMIC

_OPAQUE = Generic, Contraction, ExtractSlice, InsertSlice, type(None)
"""The producers that a builder never looks into, as it does into constants and reshapes."""

_MOST_VALUES = 8
"""The most values in a key, so that a long chain of reshapes is not followed for each op."""


def situation(op: Operation) -> tuple[Hashable, list[Value]]:
    """Gives a key of all that a repeatable rule may depend on, and the values that may vary.

    Those values are the operands and, since a builder may undo a reshape, their sources.
    """
    key, values = [op.parent, op.form()], op.operands.copy()
    for value in values:
        producer = value.producer
        if DYNAMIC in value.type.shape:
            key.append(value)
        elif isinstance(producer, _OPAQUE):
            key.append(values.index(value))
        elif isinstance(producer, Reshape) and len(values) < _MOST_VALUES:
            key += values.index(value), producer.form()
            values.append(producer.source)
        else:
            key.append(value)
    return tuple(key), values


class Replay:
    """The ops that replaced one op. The last of them gave all its results."""

    def __init__(self, given: Sequence[Value], built: Sequence[Operation]) -> None:
        results = [result for op in built for result in op.results]
        own = {*given, *results}
        self._outside = [value for op in built for value in op.operands if value not in own]
        slots = {value: slot for slot, value in enumerate([*given, *self._outside, *results])}
        # Copies, since a later rule may change the ops themselves.
        *self._first_steps, self._last_step = (
            (
                type(op),
                [slots[value] for value in op.operands],
                op.result_types,
                op.attributes.copy(),
                op.stored_regions,
            )
            for op in built
        )

    def apply(self, op: Operation, given: list[Value]) -> None:
        """Builds the recorded ops on `given`.

        `op` itself becomes the last, so its users need not change.
        """
        assert op.parent is not None
        values = given + self._outside
        for kind, slots, types, attributes, regions in self._first_steps:
            copy = kind(map(values.__getitem__, slots), types, attributes, regions, op.location)
            op.parent.insert(copy, op)
            values += copy.results
        op.__class__, slots, _, attributes, op.stored_regions = self._last_step
        op.attributes = attributes.copy()
        op.set_operands(map(values.__getitem__, slots))
