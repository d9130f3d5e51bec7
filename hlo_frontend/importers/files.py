"""Saved modules, in whichever form."""

import os
import sys
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.weights.record import locate_weights
from hlo_frontend.importers.conventions import specialize_platform
from hlo_frontend.importers.forms import HEAD_BYTES, SAVED_MODEL_FILE, Form, form_of
from hlo_frontend.importers.text import decode, read_text


def read_file(path: Path, platform: str | None = None) -> Module:
    """Reads a module from a file, or from the folder of a SavedModel."""
    path = _module_file(path)
    try:
        with path.open("rb") as file:
            module = read_stream(file, str(path), platform, path.parent)
    except OSError as error:
        raise _unreadable(path, error) from None
    locate_weights(module, path)
    return module


def read_stream(
    file: BinaryIO, name: str, platform: str | None = None, folder: Path | None = None
) -> Module:
    """Reads a module from an open file. A SavedModel's variables are looked for in `folder`."""
    head = file.read(HEAD_BYTES)
    if not file.seekable() and len(head) < HEAD_BYTES:
        file = BytesIO(head)  # so that it can be searched for several modules
        file.seek(len(head))
    try:
        module = _read_form(head, file, name, platform, folder)
    except Error:
        _refuse_several_modules(file, name)
        raise
    if module.body.first is not None and all(isinstance(op, Module) for op in module.body):
        raise _several_modules(len(list(module.body)), name)
    return module


def _read_form(
    head: bytes, file: BinaryIO, name: str, platform: str | None, folder: Path | None
) -> Module:
    form = form_of(head)
    if form is Form.SAVED_MODEL:
        return _read_saved_model(head + file.read(), name, platform, folder)
    if form is not Form.MLIR_TEXT:
        from hlo_frontend.importers.converted import read_converted  # slow to import

        return read_converted(form, head, file, name, platform)
    module = read_text(head, file, name)
    specialize_platform(module, (), platform)
    return module


def _read_saved_model(data: bytes, name: str, platform: str | None, folder: Path | None) -> Module:
    try:
        from hlo_frontend.importers.saved_model.signatures import read_saved_model
    except ImportError as error:
        message = (
            "a SavedModel needs the `saved-model` extra: pip install 'hlo-frontend[saved-model]'"
        )
        raise Error(message, notes=[str(error)]).about(name) from None

    def read_module(inner: bytes) -> Module:
        return _read_form(inner[:HEAD_BYTES], BytesIO(inner[HEAD_BYTES:]), name, None, None)

    try:
        return read_saved_model(data, folder, platform, read_module)
    except Error as error:
        raise error.about(name) from None


def _refuse_several_modules(file: BinaryIO, name: str) -> None:
    from hlo_frontend.importers.parts import parts_in

    if file.seekable():
        file.seek(0)
        if (count := len(parts_in(file.read()))) > 1:
            raise _several_modules(count, name) from None


def _several_modules(count: int, name: str) -> Error:
    note = "`lower --split-input-file` and `batch` convert each of them"
    return Error(f"the file holds {count} modules, not one", notes=[note]).about(name)


def _module_file(path: Path) -> Path:
    return path / SAVED_MODEL_FILE if os.path.isfile(path / SAVED_MODEL_FILE) else path


def read_bytes(path: str) -> tuple[bytes, str]:
    """A file's content, and its name. `-` is stdin."""
    try:
        if path == "-":
            return sys.stdin.buffer.read(), "<stdin>"
        return _module_file(Path(path)).read_bytes(), path
    except OSError as error:
        raise _unreadable(path, error) from None


def folder_of(path: str) -> Path | None:
    return None if path == "-" else _module_file(Path(path)).parent


def read_for_editing(path: str) -> tuple[str | Module, str]:
    """A file's MLIR text with its comments or, for another form, its module.

    Also gives the file's name. `-` is stdin.
    """
    data, name = read_bytes(path)
    if form_of(data[:HEAD_BYTES]) is Form.MLIR_TEXT:
        return decode(data, name), name
    return read_stream(BytesIO(data), name, folder=folder_of(path)), name


def _unreadable(path: Path | str, error: OSError) -> Error:
    return Error(f"cannot read the file: {error.strerror}").about(str(path))
