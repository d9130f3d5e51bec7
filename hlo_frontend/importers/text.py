"""MLIR text, in any of the dialects that we define."""

from collections.abc import Sequence
from typing import BinaryIO

import hlo_frontend.dialect.all  # noqa: F401 (it registers its ops with the parser)
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Error
from conversion.ir.unregistered import refuse_unread_ops
from conversion.rewrite.passes import paused_collector
from conversion.syntax.blobs import split_off_blobs
from conversion.syntax.parser import parse_module
from conversion.transforms.unused_symbols import drop_unused, is_unread
from hlo_frontend.normalize.normalize import has_globals
from hlo_frontend.plugins import load_installed_plugins


def parse_text(text: str, name: str, blobs: Sequence[bytes] = ()) -> Module:
    load_installed_plugins()
    with paused_collector():
        module = parse_module(text.removeprefix("\ufeff"), name, blobs)
    if not all(type(op) is Func for op in module.body):
        module = _only_the_program(module)
    return module


def _only_the_program(module: Module) -> Module:
    """Removes what XLA would refuse: wrapping modules, constant globals, unused unparsed ops."""
    while isinstance(inner := module.body.first, Module) and inner is module.body.last:
        inner.detach()
        module = inner
    if any(isinstance(op, Func) for op in module.body):
        drop_unused(module, is_unread)
    elif any(map(is_unread, module.body)):
        refuse_unread_ops(module)  # the program is in a foreign dialect
    if has_globals(module):
        from hlo_frontend.normalize.global_values import freeze_globals  # few modules need it

        freeze_globals(module)
    return module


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
