"""Finds where an op ends without knowing its syntax."""

import re

from conversion.diagnostics.strings import unquote
from conversion.syntax.cursor import SPACE, STRING, Cursor

_LANDMARK = re.compile(rf"{STRING}|//[^\n]*+|[\[\](){{}}\n]")
_CONTINUATION = re.compile(rf"{SPACE}(?:\{{(?!-#)|[(\[:=,<>@]|->|(?!module|func)[a-z_]++(?![\w.]))")
_SYMBOL = re.compile(rf"[^@({{]*+@(?:([\w$.-]++)|({STRING}))")


def end_of_statement(cursor: Cursor, start: int) -> int:
    """The first line break outside brackets that nothing continues, or the end of the region."""
    depth = 0
    for match in _LANDMARK.finditer(cursor.text, start):
        depth += (match[0] in "[({") - (match[0] in "])}")
        is_break = depth == 0 and match[0] == "\n"
        if depth < 0 or (is_break and not _CONTINUATION.match(cursor.text, match.end())):
            return match.start()
    if depth:
        raise cursor.error("this op has a bracket that is never closed", start)
    return len(cursor.text)


def symbol_defined_by(text: str) -> str | None:
    """The symbol that an unknown op defines.

    By convention it comes before the op's arguments and regions.
    """
    found = _SYMBOL.match(text)
    return found and (found[1] or unquote(found[2]))
