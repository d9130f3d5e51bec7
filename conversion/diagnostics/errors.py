"""Errors that a user's input can cause, and how they read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, Self

from conversion.diagnostics.location import Location, SavedLocation

Place = Location | SavedLocation


class Note(str):
    """A note that has a location of its own."""

    location: Place | None = None

    @staticmethod
    def at(location: Place | None, text: str) -> Note:
        note = Note(text)
        note.location = location
        return note


def _spell_note(note: str) -> str:
    if isinstance(note, Note) and note.location is not None:
        return f"{note.location.position}: note: {note}\n{note.location.excerpt()}"
    return f"note: {note}"


class Diagnostic(NamedTuple):
    message: str
    location: Place | None = None
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        notes = list(self.notes)
        if self.location is None:
            lines = [f"error: {self.message}"]
        else:
            lines = [f"{self.location.position}: error: {self.message}", self.location.excerpt()]
            if origin := self.location.origin:
                notes.insert(0, f"it comes from {origin}")
        return "\n".join([*lines, *map(_spell_note, notes)])


class Error(Exception):
    """The base of every error that a user's input can cause."""

    def __init__(
        self, message: str, location: Place | None = None, notes: Iterable[str] = ()
    ) -> None:
        super().__init__(message)
        self.diagnostics = [Diagnostic(message, location, tuple(notes))]
        self.file: str | None = None

    @classmethod
    def of_all(cls, diagnostics: Iterable[Diagnostic]) -> Self:
        """One error that reports several faults at once."""
        first, *rest = diagnostics
        error = cls(*first)
        error.diagnostics += rest
        return error

    def about(self, file: str) -> Self:
        """Names the file, for a fault that has no place in a text."""
        self.file = file
        return self

    def __str__(self) -> str:
        return "\n".join(
            f"{self.file}: {entry}" if self.file and not entry.location else str(entry)
            for entry in self.diagnostics
        )


class ParseError(Error):
    """The text is not a module."""


class VerificationError(Error):
    """An op breaks a rule of its dialect."""


class ConversionError(Error):
    """Some ops have no lowering."""


class ExecutionError(Error):
    """A program got wrong arguments, or failed while it ran."""
