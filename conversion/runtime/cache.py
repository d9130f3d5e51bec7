"""Keeps Artifacts in the folder that `HLO_FRONTEND_CACHE` names.

An entry is the SHA-256 of its key and its contents, then the pickled Artifact. It holds machine
code, so the folder must be as trusted as the program itself.
"""

import os
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from conversion.runtime.artifact import Artifact

CACHE_VARIABLE = "HLO_FRONTEND_CACHE"
_DIGEST_BYTES = 32


def cached(key: Callable[[], str], generate: Callable[[], Artifact]) -> Artifact:
    """`key` gives hexadecimal digits that tell apart all that `generate` depends on."""
    folder = os.environ.get(CACHE_VARIABLE)
    if not folder:
        return generate()
    path = Path(folder).expanduser() / f"{key()}.artifact"
    artifact = _read(path)
    if artifact is None:
        artifact = generate()
        try:
            _write(path, artifact)
        except OSError as error:
            warnings.warn(f"cannot keep the program in {folder}: {error.strerror}", stacklevel=2)
    return artifact


def _digest(path: Path, contents: bytes | memoryview) -> bytes:
    digest = sha256(path.stem.encode())
    digest.update(contents)
    return digest.digest()


def _read(path: Path) -> Artifact | None:
    with suppress(OSError):
        entry = memoryview(path.read_bytes())
        if entry[:_DIGEST_BYTES] == _digest(path, entry[_DIGEST_BYTES:]):
            artifact: Artifact = pickle.loads(entry[_DIGEST_BYTES:])
            return artifact
    return None


def _write(path: Path, artifact: Artifact) -> None:
    contents, partial = pickle.dumps(artifact, 5), path.with_suffix(f".{uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            file.writelines([_digest(path, contents), contents])
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
