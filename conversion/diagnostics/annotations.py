"""Reads `loc(...)` annotations, which happens only when one has to be shown."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from functools import cache, partial
from typing import Any

from attrs import frozen
from lark import Lark, Transformer, UnexpectedInput, v_args

from conversion.diagnostics.origin import Origin, call_of, evaluate, fusion_of
from conversion.diagnostics.position import Position
from conversion.diagnostics.strings import unquote
from typeconv.caching import recent


@frozen(eq=False)
class _Compound:
    kind: str  # named, callsite or fused
    parts: tuple[_Syntax, ...] = ()


_Syntax = Position | _Compound | str  # a string is an alias
_UNKNOWN = _Compound("fused")


def origin_of(
    annotation: str, aliases: Mapping[str, str], known: dict[Any, Origin | None]
) -> Origin | None:
    """Resolves an annotation to the lines that it names.

    A traceback, whose frames have names, counts as its innermost line. `known` is a cache.
    """
    return evaluate(_parse(annotation), partial(_resolve, aliases), known)


def _resolve(
    aliases: Mapping[str, str], node: _Syntax
) -> Generator[_Syntax, Origin | None, Origin | None]:
    if isinstance(node, Position):
        return node
    if isinstance(node, str):
        return (yield _definition(node, aliases))
    parts = []
    for part in node.parts:
        parts.append((yield part))
    if node.kind != "callsite":
        return fusion_of(parts)
    callee = _definition(node.parts[0], aliases)
    is_frame = isinstance(callee, _Compound) and callee.kind == "named"
    return (parts[0] or parts[1]) if is_frame else call_of(*parts)


def positions(annotation: str, aliases: Mapping[str, str]) -> Iterator[Position]:
    """Yields each position in an annotation, such as the frames of a traceback, innermost first."""
    pending, seen = [_parse(annotation)], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Position):
            yield node
        elif isinstance(node, _Compound):
            pending += reversed(node.parts)
        elif node not in seen:
            seen.add(node)
            pending.append(_definition(node, aliases))


def _definition(node: _Syntax, aliases: Mapping[str, str]) -> _Syntax:
    if not isinstance(node, str):
        return node
    return _parse(aliases[node]) if node in aliases else _UNKNOWN


@recent
def _parse(annotation: str) -> _Syntax:
    try:
        found: Any = _parser().parse(annotation)
    except UnexpectedInput:
        return _UNKNOWN  # an unreadable location must not hide the error that it was to explain
    node: _Syntax = found
    return node


@cache
def _parser() -> Lark:
    return Lark.open("annotations.lark", rel_to=__file__, parser="lalr", transformer=_Build())


@v_args(inline=True)
class _Build(Transformer[Any, Any]):
    def alias(self, name: str) -> _Syntax:
        return str(name)

    def position(self, file: str, line: str, column: str | None, *_end: str | None) -> _Syntax:
        return Position(unquote(file), int(line), int(column or 0))

    def named(self, _name: str, inner: _Syntax | None) -> _Syntax:
        return _Compound("named", (inner or _UNKNOWN,))

    def callsite(self, callee: _Syntax, caller: _Syntax) -> _Syntax:
        return _Compound("callsite", (callee, caller))

    def fused(self, *parts: _Syntax | None) -> _Syntax:
        return _Compound("fused", tuple(filter(None, parts)))
