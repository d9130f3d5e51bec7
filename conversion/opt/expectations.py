"""Compares diagnostics with a text's `// expected-error {{...}}` comments."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from conversion.diagnostics.errors import Note, Place
from conversion.diagnostics.location import SourceText
from conversion.ir import Diagnostic, Location

_COMMENT = re.compile(
    r"expected-(error|note|warning|remark)(-re)? *(?:@ *([-+]\d+|above|below))? *\{\{(.*)\}\}"
)


class _Expectation(NamedTuple):
    kind: str
    line: int
    text: str
    is_pattern: bool
    location: Location

    def matches(self, kind: str, line: int, message: str) -> bool:
        if (kind, line) != (self.kind, self.line):
            return False
        if not self.is_pattern:
            return self.text in message
        pieces = re.split(r"\{\{(.*?)\}\}", self.text)
        pattern = "".join(x if i % 2 else re.escape(x) for i, x in enumerate(pieces))
        try:
            return re.search(pattern, message) is not None
        except re.error:
            return False


def discrepancies(source: SourceText, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Each error that was not expected, and each expectation that was not met."""
    pending, found = list(_expectations(source)), []

    def meets(kind: str, location: Place | None, message: str) -> bool:
        line = location.position.line if location else 0
        match = next((entry for entry in pending if entry.matches(kind, line, message)), None)
        if match is not None:
            pending.remove(match)
        return match is not None

    for message, location, notes in diagnostics:
        if not meets("error", location, message):
            found.append(Diagnostic(f"unexpected error: {message}", location, notes))
        for note in notes:
            meets("note", note.location if isinstance(note, Note) else location, note)
    return found + [
        Diagnostic(f'expected {entry.kind} "{entry.text}" was not produced', entry.location)
        for entry in pending
    ]


def _expectations(source: SourceText) -> Iterator[_Expectation]:
    comments = [(found, source.line_at(found.start())) for found in _COMMENT.finditer(source.text)]
    taken = {line for _, line in comments}
    for comment, line in comments:
        kind, is_pattern, place, text = comment.groups()
        if place in ("above", "below"):
            while line in taken:
                line += 1 if place == "below" else -1
        elif place:
            line += int(place)
        yield _Expectation(kind, line, text, bool(is_pattern), Location(source, comment.start()))
