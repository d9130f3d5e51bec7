"""`new`: an op as a conversion rule sees it, with its operands converted."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from conversion.ir import Operation, Value
from conversion.ir.fields import SEGMENTS
from typeconv.caching import recent


def view_of(op: Operation, groups: Sequence[Sequence[Value]]) -> Operation:
    """Builds the `new` that a rule gets. `groups` are the values that each operand has become.

    A field of one operand gives its value, or the list of them if there are several or none. A
    variadic field, like `operands`, gives the values of all its operands in one list.
    """
    view = op.reading([value for group in groups for value in group])
    if all(len(group) == 1 for group in groups):
        return view
    remaining = iter(groups)
    fields = [
        [value for group in islice(remaining, count) for value in group]
        for count in op.schema.operand_counts(op)
    ]
    if SEGMENTS in op.attributes:
        view.attributes[SEGMENTS] = tuple(map(len, fields))
    view.__class__ = _with_plain_fields(type(op))
    for (name, field), values in zip(op.schema.operands.items(), fields, strict=True):
        setattr(view, name, values if field.variadic or len(values) != 1 else values[0])
    return view


@recent
def _with_plain_fields(kind: type[Operation]) -> Any:
    """A subclass whose operand fields can be set, as they no longer follow from positions."""
    plain = type(kind.__name__, (kind,), {})
    for name in kind.schema.operands:
        setattr(plain, name, None)
    return plain
