"""A position in MLIR text that moves token by token. It always rests on the start of a token."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from conversion.diagnostics.errors import ParseError
from conversion.diagnostics.location import Location, SourceText
from conversion.diagnostics.strings import unquote
from typeconv.caching import recent

T = TypeVar("T")

SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
STRING = r'"(?:[^"\\\n]++|\\.)*+"'
MAX_BRACKET_DEPTH = 100


def token(pattern: str) -> re.Pattern[str]:
    """A pattern whose first group is the token, and which takes the space after it too."""
    return re.compile(f"({pattern}){SPACE}")


@recent
def _literal(text: str) -> re.Pattern[str]:
    tokens = re.findall(r"[\w.]+|->|\S", text)
    return token(SPACE.join(re.escape(t) + r"(?![\w.$])" * t[-1].isalnum() for t in tokens))


_SPACE = re.compile(SPACE)
_WORD = token(r"[A-Za-z_][\w$.]*+")
_INTEGER = token(r"-?\d{1,20}(?![\d.])")
_STRING = token(STRING)
_SYMBOL = token(rf"@(?:[\w$.-]++|{STRING})")
_BRACKET = re.compile(rf"{STRING}|->|>=|//[^\n]*+|[<>\[\](){{}}]")


class Cursor:
    def __init__(self, source: SourceText) -> None:
        self.source = source
        self.text = source.text
        self.position = 0
        self.move_to(0)

    def move_to(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        assert space is not None
        self.position = space.end()

    @property
    def at_end(self) -> bool:
        return self.position == len(self.text)

    def at(self, prefix: str | tuple[str, ...]) -> bool:
        return self.text.startswith(prefix, self.position)

    def sees(self, literal: str) -> bool:
        return _literal(literal).match(self.text, self.position) is not None

    def take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.position)
        if match is None:
            return None
        self.position = match.end()
        return match[1]

    def need(self, pattern: re.Pattern[str], description: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.expected(description)
        return found

    def accept(self, literal: str) -> bool:
        """Consumes the tokens of `literal` if they come next, however spaced.

        Says whether it did.
        """
        first = literal.lstrip()[:1]  # a quick test, which saves compiling a pattern
        return (
            self.text.startswith(first, self.position) and self.take(_literal(literal)) is not None
        )

    def expect(self, literal: str) -> None:
        self.need(_literal(literal), f"'{literal.strip()}'")

    def word(self) -> str:
        return self.need(_WORD, "a keyword")

    def string(self) -> str:
        return unquote(self.need(_STRING, "a string"))

    def symbol(self) -> str:
        name = self.need(_SYMBOL, "a symbol such as @name")[1:]
        return unquote(name) if name.startswith('"') else name

    def integer(self) -> int:
        start, number = self.position, int(self.need(_INTEGER, "an integer"))
        if abs(number) >= 2**63:
            raise self.error(f"{number} does not fit 64 bits", start)
        return number

    def integers(self) -> tuple[int, ...]:
        return tuple(self.bracketed("[", self.integer, "]"))

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.separated(item)
        self.expect(closing)
        return items

    def balanced(self, opening: str) -> str:
        """The raw text between a bracket and the one that closes it."""
        start, depth = self.position, 0
        if not self.at(opening):
            raise self.expected(f"'{opening}'")
        for match in _BRACKET.finditer(self.text, start):
            depth += (match[0] in "<[({") - (match[0] in ">])}")
            if depth == 0:
                self.move_to(match.end())
                return self.text[start + 1 : match.start()]
            if depth > MAX_BRACKET_DEPTH:
                raise self.error(f"brackets are nested more than {MAX_BRACKET_DEPTH} deep")
        raise self.error(f"this '{opening}' is never closed")

    def expected(self, description: str) -> ParseError:
        upcoming = re.match(r"[%@#!^]?[\w.]+|\S", self.text[self.position : self.position + 40])
        found = repr(upcoming[0]) if upcoming else "the end of the text"
        return self.error(f"expected {description}, but found {found}")

    def error(self, message: str, position: int | None = None, note: str = "") -> ParseError:
        location = Location(self.source, self.position if position is None else position)
        return ParseError(message, location, [note] if note else [])
