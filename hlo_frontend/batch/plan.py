"""Which files a batch takes, and where the output of each goes."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from conversion.ir import Error
from hlo_frontend.batch.journal import Journal
from hlo_frontend.importers.forms import HEAD_BYTES, SAVED_MODEL_FILE, Form, form_of
from hlo_frontend.importers.parts import Part, parts_in_file

ENDINGS = ".mlir", ".mlirbc", ".stablehlo", ".mhlo", ".vhlo", ".hlo", ".pb", ".jaxexport"
SHARED_ENDINGS = ".txt", ".bin"
"""Other files have these endings too, so such a file is taken only if it begins like a module."""

_BESIDE_A_SAVED_MODEL = "fingerprint.pb", "keras_metadata.pb"
_MLIR_WORDS = re.compile(rb"^\s*(?:func\.func|func @|module (?:[@{]|attr)|\"builtin\.module)", re.M)


class Job(NamedTuple):
    input: Path
    output: str  # relative to the output folder
    part: Part | None = None  # if the file holds several modules

    @property
    def size(self) -> int:
        """In bytes; 0 if the file cannot be read, which its next reader reports."""
        if self.part:
            return sum(end - start for start, end in self.part.spans)
        try:
            return self.input.stat().st_size
        except OSError:
            return 0


def plan(paths: Sequence[Path], include: Sequence[str], journal: Journal) -> list[Job]:
    """Lists the inputs among `paths`, and chooses an output for each.

    An earlier run's output is not an input, unless someone has changed it since.
    """
    folder = journal.folder
    if missing := [path for path in paths if not path.exists()]:
        raise Error("there is no such file or folder").about(str(missing[0]))
    earlier = {os.path.realpath(folder / output): output for output in journal.outputs}
    inputs: dict[str, Path] = {}
    taken: set[str] = set()
    for path in paths:
        for file in _files_in(path, include) if path.is_dir() else [path]:
            real = os.path.realpath(file)
            if file is path or real not in earlier or not journal.is_intact(earlier[real]):
                inputs.setdefault(os.path.abspath(file), file)
                taken.add(real.casefold())
    root = os.path.commonpath([os.path.abspath(p if p.is_dir() else p.parent) for p in paths])
    # Inputs that can keep their own name choose first.
    parts = {name: found for name in inputs if len(found := parts_in_file(inputs[name])) > 1}
    jobs: dict[str, list[Job]] = {}
    for name in sorted(inputs, key=lambda x: (x in parts or not x.endswith(".mlir"), x)):
        stem = os.path.relpath(name, root).removesuffix(".mlir")
        pieces = {f".{n}": part for n, part in enumerate(parts.get(name, ()), 1)}
        jobs[name] = [
            Job(inputs[name], _claim(stem + number, folder, taken), pieces.get(number))
            for number in pieces or [""]
        ]
    return [job for name in sorted(inputs) for job in jobs[name]]


def companions(path: Path) -> list[Path]:
    """The other files that a module is read from: the variables of a SavedModel."""
    return (
        sorted(path.parent.glob("variables/variables.*")) if path.name == SAVED_MODEL_FILE else []
    )


def _claim(stem: str, folder: Path, taken: set[str]) -> str:
    """Reserves the first output name that no input or other output has, ignoring case."""
    for infix in chain(["", ".linalg"], (f".linalg.{number}" for number in count(2))):
        output = f"{stem}{infix}.mlir"
        key = os.path.realpath(folder / output).casefold()
        if key not in taken:
            taken.add(key)
            break
    return output


def _files_in(root: Path, include: Sequence[str]) -> Iterator[Path]:
    """The inputs below `root`.

    A folder that cannot be listed is given too, so that it is reported as failed.
    """
    unreadable: list[OSError] = []
    for folder, _, names in os.walk(root, onerror=unreadable.append):
        for name in names:
            path = Path(folder, name)
            if _matches(path, root, include) if include else _is_module(path):
                yield path
    yield from (Path(error.filename) for error in unreadable)


def _matches(path: Path, root: Path, patterns: Sequence[str]) -> bool:
    spellings = path.name, str(path.relative_to(root)), f"./{path.relative_to(root)}"
    return any(fnmatch(spelling, pattern) for spelling in spellings for pattern in patterns)


def _is_module(path: Path) -> bool:
    ending = path.suffix.lower()
    if path.name in _BESIDE_A_SAVED_MODEL and path.with_name(SAVED_MODEL_FILE).exists():
        return False
    if ending not in SHARED_ENDINGS or not path.is_file():
        return ending in ENDINGS
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return True  # to be reported
    return (
        form_of(head) is not Form.MLIR_TEXT
        or _MLIR_WORDS.search(head.removeprefix(BOM_UTF8)) is not None
    )
