"""Where an op came from: its place in a module's text, and the program that the text names."""

from __future__ import annotations

from typing import NamedTuple

from attrs import define, field

from conversion.diagnostics.position import Position

_EXCERPT_WIDTH = 120


@define(eq=False, repr=False)
class SourceText:
    """A module's text, with its `#loc` aliases, which stay unparsed until an error needs them."""

    name: str
    text: str
    location_aliases: dict[str, str] = field(factory=dict)
    _last_line: tuple[int, int] = field(default=(0, 1), init=False)

    def line_at(self, offset: int) -> int:
        # Counting on from the last answer keeps a run of queries linear in the text.
        known_offset, line = self._last_line
        line += self.text.count("\n", known_offset, offset)
        line -= self.text.count("\n", offset, known_offset)
        self._last_line = offset, line
        return line


class Location(NamedTuple):
    source: SourceText
    offset: int
    annotation: str | None = None  # the op's own `loc(...)`, as written
    caller: Location | None = None  # the call through which the op was inlined

    @property
    def position(self) -> Position:
        line_start = self.source.text.rfind("\n", 0, self.offset) + 1
        line = self.source.line_at(self.offset)
        return Position(self.source.name, line, self.offset - line_start + 1)

    @property
    def origin(self) -> Position | None:
        """The line of the program, such as a JAX function, that produced the op."""
        from conversion.diagnostics.annotations import innermost_position  # lark is slow to load

        place: Location | None = self
        while place is not None:  # a chain of calls may be longer than Python's stack
            aliases = place.source.location_aliases
            if place.annotation and (own := innermost_position(place.annotation, aliases)):
                return own
            place = place.caller
        return None

    def excerpt(self) -> str:
        """The source line, cut to a readable width, with a caret under the place."""
        text = self.source.text
        start = max(text.rfind("\n", 0, self.offset) + 1, self.offset - _EXCERPT_WIDTH // 2)
        line = text[start : start + _EXCERPT_WIDTH].partition("\n")[0]
        printable = "".join(char if char.isprintable() else " " for char in line)
        return f"{printable.rstrip()}\n{' ' * (self.offset - start)}^"

    def saved(self) -> SavedLocation:
        return SavedLocation(self.position, self.origin, self.excerpt())


class SavedLocation(NamedTuple):
    """All that an error shows of a location, without the text that it is in."""

    position: Position
    origin: Position | None
    line: str

    def excerpt(self) -> str:
        return self.line
