"""Files that appear whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

from conversion.ir import Error

PARTIAL_SUFFIX = ".hlo-frontend-partial"


def partial_path(target: Path) -> Path:
    """A new name beside `target`, for a file that is to replace it."""
    return target.with_name(f".{os.urandom(6).hex()}{PARTIAL_SUFFIX}")


def output_file(path: Path | None) -> AbstractContextManager[BinaryIO]:
    """What `-o` names: an atomic file, or standard output for `-` and by default."""
    return nullcontext(sys.stdout.buffer) if path is None or str(path) == "-" else atomic_file(path)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """What is written replaces `path` only once it is complete. A link or a device stays one."""
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        partial = partial_path(target)
        try:
            with partial.open("xb") as file:
                yield file
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None
