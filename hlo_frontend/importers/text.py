"""MLIR text, in any of the dialects that we define."""

from collections.abc import Sequence
from typing import BinaryIO

import hlo_frontend.dialect.all  # noqa: F401 (it registers its ops with the parser)
from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.rewrite.passes import paused_collector
from conversion.syntax.blobs import split_off_blobs
from conversion.syntax.parser import parse_module
from hlo_frontend.plugins import load_installed_plugins


def parse_text(text: str, name: str, blobs: Sequence[bytes] = ()) -> Module:
    load_installed_plugins()
    with paused_collector():
        return parse_module(text.removeprefix("\ufeff"), name, blobs)


def read_text(head: bytes, rest: BinaryIO, name: str) -> Module:
    """Reads a file of which `head` has been read already."""
    try:
        data, blobs = split_off_blobs(head, rest)
    except ValueError as problem:
        raise Error(f"a large hexadecimal constant is invalid: {problem}").about(name) from None
    text = decode(data, name)
    del data
    return parse_text(text, name, blobs)


def decode(data: bytes, name: str) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        note = "if it is text in another encoding, such as UTF-16, save it as UTF-8"
        error = Error("the file is neither UTF-8 text nor a known binary form", notes=[note])
        raise error.about(name) from None
