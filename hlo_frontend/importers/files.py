"""Saved modules."""

from pathlib import Path

from conversion.dialects.builtin import Module
from conversion.ir import Error
from hlo_frontend.importers.text import parse_text


def read_file(path: Path) -> Module:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    return read_bytes(data, str(path))


def read_bytes(data: bytes, name: str) -> Module:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        raise Error(f"{name} is not UTF-8 text") from None
    return parse_text(text, name)
