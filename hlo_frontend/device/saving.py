"""Saves the modules that the device compiles, for `check`, `reduce` and `batch`."""

import re
from hashlib import sha256
from pathlib import Path

from conversion.dialects.builtin import Module
from conversion.ir import Error
from hlo_frontend.output import atomic_file


def name_of(module: Module) -> str:
    return str(module.attributes.get("sym_name") or "main")


def save(module: Module, folder: Path) -> None:
    """Writes a module under a name with a digest of its text, so that runs can share a folder."""
    text = str(module).encode(errors="surrogateescape")
    name = re.sub(r"[^\w-]", "_", name_of(module), flags=re.ASCII)[:100]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot save modules in {folder}: {error.strerror}") from None
    with atomic_file(folder / f"{name}-{sha256(text).hexdigest()[:12]}.mlir") as file:
        file.write(text)
