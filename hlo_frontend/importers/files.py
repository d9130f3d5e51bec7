"""Saved modules, in whichever form."""

import sys
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.weights.record import locate_weights
from hlo_frontend.importers.conventions import specialize_platform
from hlo_frontend.importers.forms import HEAD_BYTES, Form, form_of
from hlo_frontend.importers.text import decode, read_text


def read_file(path: Path, platform: str | None = None) -> Module:
    try:
        with path.open("rb") as file:
            module = read_stream(file, str(path), platform)
    except OSError as error:
        raise _unreadable(path, error) from None
    locate_weights(module, path)
    return module


def read_stream(file: BinaryIO, name: str, platform: str | None = None) -> Module:
    head = file.read(HEAD_BYTES)
    form = form_of(head)
    if form is not Form.MLIR_TEXT:
        from hlo_frontend.importers.converted import read_converted  # slow to import

        return read_converted(form, head, file, name, platform)
    module = read_text(head, file, name)
    specialize_platform(module, (), platform)
    return module


def read_for_editing(path: str) -> tuple[str | Module, str]:
    """MLIR text as it stands, comments and all, or else the module; and its name. `-` is stdin."""
    name = "<stdin>" if path == "-" else path
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise _unreadable(path, error) from None
    if form_of(data[:HEAD_BYTES]) is Form.MLIR_TEXT:
        return decode(data, name), name
    return read_stream(BytesIO(data), name), name


def _unreadable(path: Path | str, error: OSError) -> Error:
    return Error(f"cannot read the file: {error.strerror}").about(str(path))
