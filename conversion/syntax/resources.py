"""The `{-# ... #-}` sections of a text, which hold the blobs that attributes name."""

import re

from conversion.diagnostics.location import SourceText
from conversion.syntax.cursor import STRING, Cursor, token

Resources = dict[str, dict[str, int]]
"""For each dialect, where the value of each of its resources begins."""

_OPENING = "{-#"
_SECTIONS = "dialect_resources", "external_resources"
_KEY = token(r"[\w$.-]++")
_BOOLEAN = token(r"true\b|false\b")
_QUOTED_OR_OPENING = re.compile(rf"{STRING}|//[^\n]*+|\{{-#")


def find_resources(source: SourceText) -> Resources:
    """Finds all resources of a text.

    They stand after the ops that name them, so this reads ahead.
    """
    cursor, text = Cursor(source), source.text
    found: Resources = {}
    position = 0
    while (opening := text.find(_OPENING, position)) >= 0:
        # Strings and comments end with their line, so the line tells whether this is in one.
        position = max(position, text.rfind("\n", 0, opening) + 1)
        while position <= opening and (match := _QUOTED_OR_OPENING.search(text, position)):
            position = match.end()
            if match.start() == opening:
                cursor.move_to(opening)
                read_section(cursor, found)
                position = cursor.position
    return found


def read_section(cursor: Cursor, found: Resources) -> None:
    """Reads one `{-# ... #-}` section into `found`.

    External resources belong to tools, and are skipped. If a name is defined twice, the last
    definition wins.
    """

    def section() -> None:
        start, name = cursor.position, resource_key(cursor)
        if name not in _SECTIONS:
            raise cursor.error(f"expected '{_SECTIONS[0]}' or '{_SECTIONS[1]}'", start)
        cursor.expect(":")
        cursor.bracketed("{", lambda: group(found if name == _SECTIONS[0] else {}), "}")

    def group(resources: Resources) -> None:
        entries = resources.setdefault(resource_key(cursor), {})
        cursor.expect(":")
        cursor.bracketed("{", lambda: entry(entries), "}")

    def entry(entries: dict[str, int]) -> None:
        name = resource_key(cursor)
        cursor.expect(":")
        entries[name] = cursor.position
        if cursor.at('"0x') and (end := cursor.text.find('"', cursor.position + 1)) >= 0:
            cursor.move_to(end + 1)  # without a copy of the digits
        elif not cursor.take(_BOOLEAN):
            cursor.string()

    cursor.bracketed(_OPENING, section, "#-}")


def resource_key(cursor: Cursor) -> str:
    return cursor.string() if cursor.at('"') else cursor.need(_KEY, "the name of a resource")
