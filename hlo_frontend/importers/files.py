"""Saved modules, in whichever form."""

from pathlib import Path
from typing import BinaryIO

from conversion.dialects.builtin import Module
from conversion.ir import Error
from hlo_frontend.importers.conventions import specialize_platform
from hlo_frontend.importers.forms import HEAD_BYTES, Form, form_of
from hlo_frontend.importers.text import read_text


def read_file(path: Path, platform: str | None = None) -> Module:
    try:
        with path.open("rb") as file:
            return read_stream(file, str(path), platform)
    except OSError as error:
        raise Error(f"cannot read the file: {error.strerror}").about(str(path)) from None


def read_stream(file: BinaryIO, name: str, platform: str | None = None) -> Module:
    head = file.read(HEAD_BYTES)
    form = form_of(head)
    if form is not Form.MLIR_TEXT:
        from hlo_frontend.importers.converted import read_converted  # slow to import

        return read_converted(form, head, file, name, platform)
    module = read_text(head, file, name)
    specialize_platform(module, (), platform)
    return module
