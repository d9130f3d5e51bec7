"""Ops of dialects that we do not define."""

import re
from collections.abc import Iterator
from weakref import WeakValueDictionary

from conversion.diagnostics.errors import Diagnostic, ParseError
from conversion.ir.attribute_kinds import DICTIONARY, STRING
from conversion.ir.attributes import Attribute, DictAttr, OpaqueAttr, SymbolRef
from conversion.ir.core import Operation
from conversion.ir.declarations import attribute, operands, regions

_SYMBOL = re.compile(r'@(?:([\w$.-]+)|"([^"]*)")')


class UnregisteredOp(Operation):
    """An op known only by its name. It may have any effect."""

    result_count = None
    takes_blocks = True
    inputs = operands()
    bodies = regions()
    properties = attribute(DICTIONARY, "<properties>", default=None)
    unread_syntax = attribute(STRING, "<syntax>", default=None)  # it was not in the generic form

    @property
    def symbols_named(self) -> Iterator[str]:
        """The symbols in its attributes, at any depth."""
        return symbols_named_by(self)


def symbols_named_by(op: Operation) -> Iterator[str]:
    """The symbols in any op's attributes, at any depth, and in syntax that was not read."""
    fields = op.schema.by_key
    pending: list[Attribute] = [
        fields[key].kind.encode(x) if key in fields else x for key, x in op.attributes.items()
    ]
    pending.append(OpaqueAttr(op.name, op.attributes.get("<syntax>")))
    while pending:
        match pending.pop():
            case SymbolRef(name):
                yield name
            case OpaqueAttr(_, str(body)):
                yield from (bare or quoted for bare, quoted in _SYMBOL.findall(body))
            case DictAttr(entries):
                pending += (value for _, value in entries)
            case tuple(members):
                pending += members


def refuse_unread_ops(root: Operation) -> None:
    """Raises for unknown ops in custom syntax, since their operands and results were guessed."""
    note = "any op is read in the generic form, which --mlir-print-op-generic writes"
    unread = [
        Diagnostic(
            f"'{op.name}' is not a known op, so its syntax cannot be read", op.location, (note,)
        )
        for op in root.walk()
        if isinstance(op, UnregisteredOp) and op.unread_syntax is not None
    ]
    if unread:
        raise ParseError.of_all(unread)


_classes: WeakValueDictionary[str, type[UnregisteredOp]] = WeakValueDictionary()


def unregistered(name: str) -> type[UnregisteredOp]:
    known = _classes.get(name)
    return known or _classes.setdefault(
        name, type("UnregisteredOp", (UnregisteredOp,), {"name": name})
    )


def unreadable(name: str) -> type[UnregisteredOp]:
    """A class that no rule matches, for an op whose custom syntax was partly skipped."""
    return type("UnregisteredOp", (UnregisteredOp,), {"name": name})
