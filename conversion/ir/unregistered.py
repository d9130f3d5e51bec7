"""Ops of dialects that we do not define."""

from weakref import WeakValueDictionary

from conversion.ir.core import Operation
from conversion.ir.fields import attribute, operands, regions
from conversion.ir.kinds import DICTIONARY, STRING


class UnregisteredOp(Operation):
    """An op known only by its name. It may have any effect."""

    result_count = None
    inputs = operands()
    bodies = regions()
    properties = attribute(DICTIONARY, "<properties>", default=None)
    unread_syntax = attribute(STRING, "<syntax>", default=None)  # it was not in the generic form


_classes: WeakValueDictionary[str, type[UnregisteredOp]] = WeakValueDictionary()


def unregistered(name: str) -> type[UnregisteredOp]:
    known = _classes.get(name)
    return known or _classes.setdefault(
        name, type("UnregisteredOp", (UnregisteredOp,), {"name": name})
    )
