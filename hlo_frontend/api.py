"""The functions that the package exports, apart from `lower`."""

from __future__ import annotations

import os
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conversion.dialects.builtin import Module
from conversion.rewrite.passes import Step
from hlo_frontend.importers.files import read_file, read_for_editing, read_stream
from hlo_frontend.importers.forms import HEAD_BYTES, Form, form_of
from hlo_frontend.importers.text import parse_text
from hlo_frontend.normalize.signatures import show_argument_names
from hlo_frontend.plugins import load_installed_plugins
from hlo_frontend.source import resolve

if TYPE_CHECKING:
    from hlo_frontend.checking.report import Report
    from hlo_frontend.explaining.explanation import Explanation


def parse(text: str | bytes, *, name: str = "<input>") -> Module:
    """Reads and verifies MLIR or HLO text, or a saved module's bytes. Errors call it `name`."""
    if isinstance(text, str):
        if form_of(text[:HEAD_BYTES].encode(errors="replace")) is Form.MLIR_TEXT:
            return parse_text(text, name)
        text = text.encode()
    return read_stream(BytesIO(text), name)


def load(path: str | os.PathLike[str], *, platform: str | None = None) -> Module:
    """Reads and verifies a saved module, whose form is told by its content.

    An export for several platforms is specialised to `platform`, by default to the CPU.
    """
    return read_file(Path(path), platform)


def export(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Module:
    """The StableHLO of a JAX function, for arrays, pytrees or `ShapeDtypeStruct`s like these."""
    resolved = resolve(function, args, kwargs=kwargs)
    if resolved.callbacks:
        from hlo_frontend.importers.callbacks import unbind_callbacks  # it imports NumPy

        unbind_callbacks(resolved.module)
    resolved.release_arrays(resolved.module)
    show_argument_names(resolved.module)
    return resolved.module


def check(source: Any, *args: Any, **options: Any) -> Report:
    """Runs the lowered program and JAX on the same inputs, and compares the results."""
    from hlo_frontend.checking.check import check

    return check(source, *args, **options)


def opt(source: str | Module | os.PathLike[str], *passes: str | Step, **options: Any) -> str:
    """Runs passes on MLIR text, a module or a `Path`, and gives the resulting text.

    See `conversion.opt.opt` for the options.
    """
    from conversion.opt import opt

    load_installed_plugins()
    if isinstance(source, os.PathLike):
        source, name = read_for_editing(os.fspath(source))
        options.setdefault("name", name)
    return opt(source, *passes, **options)


def explain(source: Any, *args: Any, **options: Any) -> Explanation:
    """A page that shows the program after each pass. It takes what `lower` takes."""
    from hlo_frontend.explaining.explanation import explain

    return explain(source, args, **options)
