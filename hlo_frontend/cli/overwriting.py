"""Keeps a command from writing over a file that it reads.

A command that writes files has a function `outputs(options)`, which lists them.
"""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.weights.record import weights_file
from hlo_frontend.importers.forms import HEAD_BYTES, SAVED_MODEL_FILE, Form, form_of
from hlo_frontend.output import is_standard_output

Role = Literal["module", "program", "arguments", "script", "plug-in", "baseline", "weights"]
Input = tuple[Role, Path]


class Output(NamedTuple):
    path: Path | None
    updates: Role | None = None  # the input of its own kind, which it may replace


def protect_named_inputs(options: argparse.Namespace) -> None:
    """Refuses outputs that the command line also names as inputs. It runs before all else."""
    protect(options.outputs, _named_inputs(options))


def protect_indirect_inputs(options: argparse.Namespace, module: Module) -> None:
    """Refuses outputs that are the module's weights, or Python files that were imported."""
    if weights := weights_file(module):
        protect(options.outputs, [("weights", weights)])
    sources = [x for x in options.outputs if x.path and os.path.realpath(x.path).endswith(".py")]
    imported = (getattr(loaded, "__file__", None) for loaded in list(sys.modules.values()))
    protect(sources, (("program", Path(file)) for file in imported if isinstance(file, str)))


def protect(outputs: Sequence[Output], inputs: Iterable[Input]) -> None:
    """Raises an error if an output is one of the inputs, under any name or link."""
    existing = [(path, updates) for path, updates in outputs if path and _is_saved_file(path)]
    for role, source in inputs if existing else ():
        for path, updates in existing:
            if not (os.path.exists(source) and path.samefile(source)):
                continue
            if updates != role or (role == "module" and not _is_mlir_text(path)):
                raise Error(f"writing {path} would replace an input, the {role} {source}")


def module_files(path: Path) -> Iterator[Input]:
    """The files of a saved module.

    A SavedModel has several, and is named by its folder or by its `saved_model.pb`.
    """
    file = path / SAVED_MODEL_FILE if os.path.isdir(path) else path
    yield "module", file
    if file.name == SAVED_MODEL_FILE:
        yield from (("module", part) for part in file.parent.glob("variables/variables.*"))


def _named_inputs(options: argparse.Namespace) -> Iterator[Input]:
    given = vars(options)
    if program := given.get("program"):
        file = program.rpartition(":")[0]
        if file.endswith(".py"):
            yield "program", Path(file)
        else:
            yield from module_files(Path("/dev/stdin" if program == "-" else program))
    for path in given.get("paths", ()):
        yield from module_files(path)
    yield from (("arguments", path) for path in given.get("input", ()))
    if script := given.get("transform"):
        yield "script", script
    if baseline := given.get("baseline"):
        yield "baseline", baseline
    for plugin in given.get("plugin", ()):
        if file := plugin if plugin.endswith(".py") else _file_of_module(plugin):
            yield "plug-in", Path(file)


def _file_of_module(name: str) -> str | None:
    """The file of a Python module, if it is found.

    Finding a submodule imports its package. Errors from that are reported when the plug-in is
    loaded.
    """
    with suppress(Exception), redirect_stdout(sys.stderr):
        found = find_spec(name)
        return found.origin if found else None
    return None


def _is_saved_file(path: Path) -> bool:
    return not is_standard_output(path) and os.path.isfile(path)


def _is_mlir_text(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return form_of(file.read(HEAD_BYTES)) in (Form.MLIR_TEXT, Form.VHLO_TEXT)
    except OSError:
        return True  # the command will say that it cannot read it
