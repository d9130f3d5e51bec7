"""Where an op came from: its place in a module's text, and the program that the text names.

Passes combine locations in constant time, by pointing at the parts. Only a `Resolver` follows the
pointers, when a location is to be shown.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from attrs import define, field

from conversion.diagnostics.origin import Origin, call_of, evaluate, fusion_of, innermost
from conversion.diagnostics.position import Position

_EXCERPT_WIDTH = 120


@define(eq=False, repr=False)
class SourceText:
    """A module's text, with its `#loc` aliases, which stay unparsed until one is to be shown."""

    name: str
    text: str
    location_aliases: dict[str, str] = field(factory=dict)
    _line_ends: list[int] | None = field(default=None, init=False)
    _origins: dict[Any, Origin | None] = field(factory=dict, init=False)

    def line_at(self, offset: int) -> int:
        if self._line_ends is None:
            self._line_ends = [end.start() for end in re.finditer("\n", self.text)]
        return bisect_left(self._line_ends, offset) + 1

    def origin_of(self, annotation: str) -> Origin | None:
        from conversion.diagnostics.annotations import origin_of  # lark is slow to load

        return origin_of(annotation, self.location_aliases, self._origins)


class Location:
    """A place in a module's text. A composite location has the place of its first part.

    A location never changes, and equals only itself.
    """

    __slots__ = ("annotation", "offset", "source")

    is_shared = False  # see `Merged`

    def __init__(self, source: SourceText, offset: int, annotation: str | None = None) -> None:
        self.source = source
        self.offset = offset
        self.annotation = annotation  # the op's own `loc(...)`, as written

    if TYPE_CHECKING:  # else mypy takes `location and ...` for a location

        def __bool__(self) -> Literal[True]: ...

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.position}>"

    @property
    def caller(self) -> Location | None:
        """The call through which the op was inlined."""
        return None

    @property
    def position(self) -> Position:
        line_start = self.source.text.rfind("\n", 0, self.offset) + 1
        line = self.source.line_at(self.offset)
        return Position(self.source.name, line, self.offset - line_start + 1)

    @property
    def origin(self) -> Position | None:
        """The line of the program, such as a JAX function, that produced the op."""
        return next(iter(innermost(Resolver().in_program(self))), None)

    @property
    def lines(self) -> list[Position]:
        """The lines of all ops fused into this one: in the program, or else in the module."""
        return innermost(Resolver().shown(self))

    def excerpt(self) -> str:
        """The source line, cut to a readable width, with a caret under the place."""
        text = self.source.text
        start = max(text.rfind("\n", 0, self.offset) + 1, self.offset - _EXCERPT_WIDTH // 2)
        line = text[start : start + _EXCERPT_WIDTH].partition("\n")[0]
        printable = "".join(char if char.isprintable() else " " for char in line)
        return f"{printable.rstrip()}\n{' ' * (self.offset - start)}^"

    def saved(self) -> SavedLocation:
        return SavedLocation(self.position, self.origin, self.excerpt(), tuple(self.lines))


class _Composite(Location):
    """A location made of several.

    Most are never shown, so the first part's place is looked up only on demand.
    """

    __slots__ = ("is_shared", "parts")
    parts: tuple[Location, ...]

    def __init__(self, *parts: Location) -> None:
        self.parts = parts
        self.is_shared = parts[0].is_shared

    def __getattr__(self, name: str) -> Any:
        if name not in Location.__slots__:
            raise AttributeError(name)
        first: Location = self
        while isinstance(first, _Composite):
            first = first.parts[0]
        return getattr(first, name)

    @property
    def caller(self) -> Location | None:
        first: Location = self
        while isinstance(first, Fused):
            first = first.parts[0]
        return first.parts[1] if isinstance(first, CallSite) else None


class CallSite(_Composite):
    """An op of a function, and the call at which it was inlined: MLIR's `callsite(a at b)`."""

    __slots__ = ()


class Fused(_Composite):
    """One op that does the work of several: MLIR's `fused[...]`."""

    __slots__ = ()


class Merged(Fused):
    """The location of one op that replaced several equal ones, each with its own users.

    An op into which a copy of it is fused must not get it, since it has the other users' lines.
    """

    __slots__ = ()

    def __init__(self, *parts: Location) -> None:
        self.parts = parts
        self.is_shared = True


def fuse(own: Location | None, others: Iterable[Location | None]) -> Location | None:
    """The location of an op into which other ops were fused."""
    parts = [*filter(None, (own, *others))]
    return Fused(*parts) if parts else None


class Resolver:
    """Finds the lines that locations stand for. What several have in common is resolved once."""

    def __init__(self) -> None:
        self._in_program: dict[Location, Origin | None] = {}
        self._in_module: dict[Location, Origin | None] = {}

    def in_program(self, location: Location) -> Origin | None:
        """The lines of the user's program, as the module's `loc(...)` annotations give them."""
        return evaluate(location, lambda x: _resolve(x, annotated=True), self._in_program)

    def shown(self, location: Location) -> Origin:
        """The lines to show: those of the program if they are known, and else the module's own."""
        origin = self.in_program(location) or evaluate(location, _resolve, self._in_module)
        assert origin is not None
        return origin


def _resolve(
    location: Location, annotated: bool = False
) -> Generator[Location, Origin | None, Origin | None]:
    if isinstance(location, CallSite):
        return call_of((yield location.parts[0]), (yield location.parts[1]))
    if isinstance(location, Fused):
        parts = []
        for part in _unfused(location):
            parts.append((yield part))
        return fusion_of(parts)
    if not annotated:
        return location.position
    return location.source.origin_of(location.annotation) if location.annotation else None


def _unfused(location: Location) -> Iterator[Location]:
    """Yields the parts of nested fused locations, each once.

    Resolving each link of a long chain on its own would take quadratic time.
    """
    pending, seen = [location], set()
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            if isinstance(part, Fused):
                pending += reversed(part.parts)
            else:
                yield part


class SavedLocation(NamedTuple):
    """All that an error or a profile shows of a location, without the text that it is in."""

    position: Position
    origin: Position | None
    line: str
    lines: tuple[Position, ...] = ()

    def excerpt(self) -> str:
        return self.line
