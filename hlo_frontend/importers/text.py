"""MLIR text, in any of the dialects that we define."""

import hlo_frontend.dialect.all  # noqa: F401 (both register their ops with the parser)
from conversion.dialects.builtin import Module
from conversion.rewrite.passes import paused_collector
from conversion.syntax.parser import parse_module


def parse_text(text: str, name: str) -> Module:
    with paused_collector():
        return parse_module(text.removeprefix("\ufeff"), name)
