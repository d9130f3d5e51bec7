"""The options that name a program and its inputs."""

from __future__ import annotations

import argparse
import re
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conversion.ir import Error
from conversion.syntax.types import parse_type
from hlo_frontend.importers.files import read_stream
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION, parse_xla_version
from hlo_frontend.pipeline import TARGETS
from hlo_frontend.plugins import load_plugin
from hlo_frontend.source import ImportedModule, publish, resolve

if TYPE_CHECKING:
    from conversion.runtime.arrays import Array

_JAX_NAMES = {"bool": "i1", "pred": "i1", "c64": "complex<f32>", "c128": "complex<f64>"}


def add_program_options(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "program",
        nargs="?" if optional else None,
        metavar="INPUT",
        help="a saved module, - for standard input, or file.py:function",
    )
    parser.add_argument(
        "--arg",
        action="append",
        default=[],
        metavar="TYPE",
        help="an argument of the function, such as 'f32[8,128]', or 'f32[n,128]' for any n",
    )
    add_lowering_options(parser)


def add_lowering_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=TARGETS, default=TARGETS[0])
    parser.add_argument("--entry", metavar="NAME", help="take this function alone")
    parser.add_argument(
        "--platform", metavar="NAME", help="of an export for several platforms; default: cpu"
    )
    add_plugin_option(parser)


def add_xla_version_option(parser: argparse.ArgumentParser) -> None:
    """The commands that compare with XLA go without it: they take the installed one's values."""
    parser.add_argument(
        "--xla-version",
        type=_xla_version,
        default=DEFAULT_XLA_VERSION,
        metavar="RELEASE",
        help="where XLA has changed a value, give that of this jaxlib; default: %(default)s",
    )


def _xla_version(text: str) -> str:
    try:
        parse_xla_version(text)
    except Error as error:
        raise argparse.ArgumentTypeError(error.diagnostics[0].message) from None
    return text


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file to import first, beside the installed plug-ins",
    )


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="X.npy",
        help="the arguments, in order",
    )
    parser.add_argument("--engine", choices=("native", "numpy"), default="native")


def read_program(options: argparse.Namespace, arrays: list[Array] | None = None) -> ImportedModule:
    """A function is traced for its `--arg`s or, without any, for `arrays`."""
    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of our output
        for plugin in options.plugin:
            load_plugin(plugin)
        source = _read_source(options, arrays)
    if options.entry is not None:
        publish(source.module, options.entry)
    return source


def _read_source(options: argparse.Namespace, arrays: list[Array] | None) -> ImportedModule:
    file, _, name = options.program.rpartition(":")
    if file.endswith(".py"):
        function = _function_in(file, name)
        return resolve(function, _arguments(options, arrays or []), options.platform)
    if options.program.endswith(".py"):
        options.usage_error(f"name the function too, as in {options.program}:forward")
    if options.arg:
        options.usage_error("--arg goes with an INPUT of the form file.py:function")
    if options.program == "-":
        return ImportedModule(read_stream(sys.stdin.buffer, "<stdin>", options.platform))
    return resolve(options.program, platform=options.platform)


def _function_in(file: str, name: str) -> Any:
    sys.path.insert(0, str(Path(file).parent))  # as if Python ran it
    ours, sys.argv = sys.argv, [file]
    try:
        defined = runpy.run_path(file)
    except (Exception, SystemExit) as error:  # whatever the user's file raises
        raise Error(f"cannot run {file}: {type(error).__name__}: {error}") from None
    finally:
        sys.argv = ours
    if not callable(defined.get(name)):
        raise Error(f"{file} defines no function '{name}'")
    return defined[name]


def _arguments(options: argparse.Namespace, arrays: list[Array]) -> list[Any]:
    from hlo_frontend.importers.traced import is_raw

    if not options.arg and any(map(is_raw, arrays)):
        options.usage_error("NumPy's files do not name types such as bf16; give each with --arg")
    return _abstract_arguments(options) or arrays


def _abstract_arguments(options: argparse.Namespace) -> list[Any]:
    import jax

    from conversion.runtime.arrays import dtype_of

    scope, arguments = jax.export.SymbolicScope(), []
    for text in options.arg:
        parts = re.fullmatch(r"(\w+)(?:\[(.*)\])?", text.strip())
        try:
            if parts is None:
                raise ValueError("it must look like f32[8,128]")
            element = re.sub(r"^u(?=\d)", "ui", re.sub(r"^s(?=\d)", "i", parts[1]))
            dtype = dtype_of(parse_type(_JAX_NAMES.get(element, element)))
            shape = jax.export.symbolic_shape(parts[2] or "", scope=scope)
        except ValueError as error:
            options.usage_error(f"--arg '{text}': {error}")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            jax.config.update("jax_enable_x64", True)
        arguments.append(jax.ShapeDtypeStruct(shape, dtype))
    return arguments


def read_arrays(paths: list[Path]) -> list[Array]:
    """An `.npz` gives all its arrays, in order."""
    import zlib
    from zipfile import BadZipFile

    import numpy as np

    arrays: list[Array] = []
    for path in paths:
        try:
            loaded = np.load(path)
            arrays += [loaded] if isinstance(loaded, np.ndarray) else loaded.values()
        except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
            raise Error(f"cannot read {path} as a NumPy array: {error}") from None
    return arrays
