"""Reads `loc(...)` annotations, which happens only when one has to be shown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from lark import Lark, Transformer, UnexpectedInput, v_args

from conversion.diagnostics.position import Position
from conversion.diagnostics.strings import unquote
from typeconv.caching import recent

_Candidates = list[Position | str]  # positions and aliases, innermost first


def innermost_position(annotation: str, aliases: Mapping[str, str]) -> Position | None:
    return next(positions(annotation, aliases), None)


def positions(annotation: str, aliases: Mapping[str, str]) -> Iterator[Position]:
    """All that an annotation names, such as the frames of a call stack, innermost first."""
    pending, seen = _candidates(annotation)[::-1], set()
    while pending:
        candidate = pending.pop()
        if isinstance(candidate, Position):
            yield candidate
        elif candidate in aliases and candidate not in seen:
            seen.add(candidate)
            pending += _candidates(aliases[candidate])[::-1]


@recent
def _candidates(annotation: str) -> _Candidates:
    try:
        found: Any = _parser().parse(annotation)
    except UnexpectedInput:
        return []  # an unreadable location must not hide the error that it was to explain
    return list(found)


@cache
def _parser() -> Lark:
    return Lark.open("annotations.lark", rel_to=__file__, parser="lalr", transformer=_Build())


@v_args(inline=True)
class _Build(Transformer[Any, Any]):
    def alias(self, name: str) -> _Candidates:
        return [str(name)]

    def position(self, file: str, line: str, column: str | None, *_end: str | None) -> _Candidates:
        return [Position(unquote(file), int(line), int(column or 0))]

    def named(self, _name: str, inner: _Candidates | None) -> _Candidates:
        return inner or []

    def first_of(self, *locations: _Candidates | None) -> _Candidates:
        return [candidate for location in locations for candidate in location or ()]
