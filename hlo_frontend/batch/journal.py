"""The record, in the output folder, that lets a run go on where an earlier one stopped."""

import hashlib
import json
import os
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from conversion.ir import Error
from hlo_frontend.output import PARTIAL_SUFFIX, atomic_file

NAME = ".hlo-frontend-journal"
_HEADER = json.dumps({"version": 1})


class _Entry(NamedTuple):
    recipe: str | None  # of the input and the options; None if the file is to be tried again
    digest: str  # of the output


def digest_of(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        digest = hashlib.sha256()
        while chunk := file.read(1 << 16):
            digest.update(chunk)
    return digest.hexdigest()


class Journal:
    """A file with one line of JSON for each output.

    A line is written before its output is put in place. So after a run is killed, every output is
    known, and none is trusted unless it is whole.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._guard = os.open(self.folder, os.O_RDONLY)
        except OSError as error:
            raise Error(f"cannot write to the folder {self.folder}: {error.strerror}") from None
        try:
            self._take_over()
        except BaseException:
            os.close(self._guard)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()
            self._rewrite()
        finally:
            os.close(self._guard)

    @property
    def outputs(self) -> Collection[str]:
        return self._entries.keys()

    def is_current(self, output: str, recipe: str) -> bool:
        entry = self._entries.get(output)
        return entry is not None and entry.recipe == recipe and self.is_intact(output)

    def is_intact(self, output: str) -> bool:
        path = self.folder / output
        return path.is_file() and digest_of(path) == self._entries[output].digest

    def commit(self, partial: Path, output: str, recipe: str | None) -> None:
        """Records a finished file in the journal, then renames it to its output."""
        entry = _Entry(recipe, digest_of(partial))
        with self._lock:
            self._entries[output] = entry
            self._file.write(f"{json.dumps([output, *entry])}\n".encode())
        partial.replace(self.folder / output)

    def _take_over(self) -> None:
        import fcntl  # Windows has none, and is told so before it gets here

        try:
            fcntl.flock(self._guard, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another batch is writing to {self.folder}") from None
        for leftover in self.folder.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()
        path = self.folder / NAME
        header, *lines = path.read_bytes().split(b"\n") if path.exists() else [b""]
        for line in lines if header == _HEADER.encode() else ():
            with suppress(ValueError, TypeError):  # a line that a kill cut short
                output, recipe, digest = json.loads(line)
                self._entries[str(output)] = _Entry(recipe, digest)
        self._rewrite()
        self._file = path.open("ab", buffering=0)

    def _rewrite(self) -> None:
        lines = [json.dumps([output, *entry]) for output, entry in sorted(self._entries.items())]
        with atomic_file(self.folder / NAME) as file:
            file.write("\n".join([_HEADER, *lines, ""]).encode())
