"""Drops the module-level ops of foreign dialects that no function needs."""

from collections.abc import Callable

from conversion.dialects.builtin import Module
from conversion.ir import Operation
from conversion.ir.unregistered import UnregisteredOp, symbols_named_by


def is_foreign(op: Operation) -> bool:
    if isinstance(op, Module):
        return op.body.first is None or any(map(is_foreign, op.body))
    return isinstance(op, UnregisteredOp) and not any(result.uses for result in op.results)


def is_unread(op: Operation) -> bool:
    """Whether an op's syntax was skipped by the parser, so that it could not be printed again."""
    if isinstance(op, Module):
        return any(map(is_unread, op.body))
    return isinstance(op, UnregisteredOp) and op.unread_syntax is not None and not op.results


def drop_unused(module: Module, may_go: Callable[[Operation], bool] = is_foreign) -> None:
    """Erases the module-level ops that `may_go` and that nothing names.

    An op named `main` stays, since it may be the program that the user means.
    """
    unused = [op for op in module.body if may_go(op)]
    if not unused:
        return
    by_name: dict[str | None, list[Operation]] = {}
    for op in unused:
        by_name.setdefault(_symbol_of(op), []).append(op)
    doomed = set(unused)
    needed = [op for op in module.body if op not in doomed] + by_name.pop("main", [])
    for op in needed:
        for inner in op.skim():
            needed += (x for name in symbols_named_by(inner) for x in by_name.pop(name, ()))
    for op in doomed.difference(needed):
        op.erase()


def _symbol_of(op: Operation) -> str | None:
    attributes = op.attributes
    if isinstance(op, UnregisteredOp) and op.properties:
        attributes = attributes | op.properties.as_dict()
    name = attributes.get("sym_name") or attributes.get("<symbol>")
    return name if isinstance(name, str) else None
