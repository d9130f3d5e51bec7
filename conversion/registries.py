"""Changes to the process-wide tables of ops, passes and rules, kept so that they can be undone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

Key = TypeVar("Key")


class Registration(NamedTuple):
    module: str  # where the function or the class was defined
    undo: Callable[[], object]


_recordings: list[list[Registration]] = []


@contextmanager
def recording() -> Iterator[list[Registration]]:
    """Lists the registrations that are made meanwhile, apart from those of an inner recording."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def record(owner: object, undo: Callable[[], object]) -> None:
    if _recordings:
        _recordings[-1].append(Registration(getattr(owner, "__module__", None) or "", undo))


def register(table: dict[Key, Any], key: Key, entry: object, owner: object = None) -> None:
    """Sets `table[key]`, and records how to undo that.

    `owner` is the function or the class that the entry is for, if that is not the entry itself.
    """
    previous = table.get(key)

    def undo() -> None:
        if table.get(key) is not entry:  # a module that is loaded on demand has replaced it
            return
        if previous is None:
            del table[key]
        else:
            table[key] = previous

    table[key] = entry
    record(owner or entry, undo)
