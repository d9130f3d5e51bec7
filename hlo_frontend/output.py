"""Files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from stat import S_IMODE
from typing import BinaryIO

from conversion.ir import Error

PARTIAL_SUFFIX = ".hlo-frontend-partial"

_REPLACEMENTS: ContextVar[dict[Path, Path] | None] = ContextVar("replacements", default=None)


def partial_path(target: Path) -> Path:
    """A new name beside `target`, for a file that is to replace it."""
    return target.with_name(f".{os.urandom(6).hex()}{PARTIAL_SUFFIX}")


def output_file(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """What `-o` names: an atomic file, or standard output for `-` and by default."""
    if path is None or is_standard_output(path):
        return nullcontext(sys.stdout.buffer)
    return atomic_file(path)


def is_standard_output(path: Path | None) -> bool:
    return path is None or str(path) == "-"


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that replaces `path` only once it is complete.

    A link is followed, and a device is written directly.
    """
    with atomic_path(path) as partial, partial.open("wb") as file:
        yield file


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """As `atomic_file`, for a library that opens the file itself."""
    with _errors_about(path), replacing_together() as replacements:
        if path.exists() and not path.is_file():
            yield path
            return
        target = path.resolve()
        replacements[partial := partial_path(target)] = target
        partial.touch(exist_ok=False)
        mode = (target if target.exists() else partial).stat().st_mode
        yield partial
        partial.chmod(S_IMODE(mode))


@contextmanager
def replacing_together() -> Iterator[dict[Path, Path]]:
    """Delays the atomic files written inside until the end. On an error, none is put in place."""
    if (outer := _REPLACEMENTS.get()) is not None:
        yield outer
        return
    replacements: dict[Path, Path] = {}
    token = _REPLACEMENTS.set(replacements)
    try:
        yield replacements
        for partial, target in replacements.items():
            with _errors_about(target):
                partial.replace(target)
    finally:
        _REPLACEMENTS.reset(token)
        for partial in replacements:
            with suppress(OSError):
                partial.unlink()


@contextmanager
def _errors_about(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
