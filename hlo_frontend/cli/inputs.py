"""The options that name a program and its inputs."""

from __future__ import annotations

import argparse
import re
import runpy
import sys
from contextlib import redirect_stdout
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.syntax.types import parse_type
from conversion.targets import TARGETS
from hlo_frontend.cli.overwriting import protect_indirect_inputs
from hlo_frontend.importers.files import folder_of, read_stream
from hlo_frontend.normalize.refinement.shapes import GivenShapes
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION, parse_xla_version
from hlo_frontend.plugins import load_plugin
from hlo_frontend.source import ImportedModule, entry_of, parameters_of, publish, resolve
from typeconv import Type

if TYPE_CHECKING:
    from hlo_frontend.cli.array_files import Inputs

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
        help="an argument, such as 'f32[8,128]', or 'f32[n,128]' for any n. It also fixes a shape"
        " of a saved module",
    )
    add_lowering_options(parser)


def add_lowering_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", choices=TARGETS, default=TARGETS[0])
    parser.add_argument("--entry", metavar="NAME", help="take this function alone")
    parser.add_argument(
        "--platform", metavar="NAME", help="of an export for several platforms; default: cpu"
    )
    add_plugin_option(parser)


def add_form_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="NAME",
        help="leave this composite, custom call or op as a call",
    )
    parser.add_argument(
        "--no-fuse", dest="fuse", action="store_false", help="fuse no ops, and keep tensor.pad"
    )
    add_callback_option(parser)


def add_callback_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--drop-callbacks",
        action="store_true",
        help="leave out the calls back into Python that give no result, such as jax.debug.print",
    )


def add_xla_version_option(parser: argparse.ArgumentParser) -> None:
    """Adds `--xla-version`. Commands that compare with XLA use the installed version instead."""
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
        metavar="FILE",
        help="the arguments: .npy files in order, and .npz or .safetensors files by name",
    )
    add_engine_option(parser)


def add_engine_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        default="native",
        metavar="NAME",
        help="native, numpy, mlir, iree, or that of a plug-in; default: native",
    )


def read_program(options: argparse.Namespace) -> ImportedModule:
    """Reads INPUT. `--arg` gives the types to trace a function with, or a module's shapes."""
    return _read(options, None)[0]


def read_program_and_inputs(options: argparse.Namespace) -> tuple[ImportedModule, list[Any]]:
    """Reads INPUT, and its arguments from `--input`.

    A function with no `--arg` is traced with those arguments.
    """
    from hlo_frontend.cli.array_files import read_arrays  # it imports NumPy

    return _read(options, read_arrays(options.input))


def refuse_shapes(options: argparse.Namespace, source: ImportedModule) -> None:
    """Rejects `--arg` on a saved module, for commands that cannot change its shapes."""
    if source.shapes is not None:
        options.usage_error("here, --arg goes with an INPUT of the form file.py:function")


def read_part(options: argparse.Namespace, text: bytes, name: str) -> ImportedModule:
    """As `read_program`, for one of the modules in a file."""
    module = read_stream(BytesIO(text), name, options.platform, folder_of(options.program))
    return _with_options(options, ImportedModule(module))


def load_plugins(options: argparse.Namespace) -> None:
    with redirect_stdout(sys.stderr):  # what the user's code prints is no part of our output
        for plugin in options.plugin:
            load_plugin(plugin)


def _with_options(options: argparse.Namespace, source: ImportedModule) -> ImportedModule:
    protect_indirect_inputs(options, source.module)
    if options.entry is not None:
        publish(source.module, options.entry)
    if source.traced is None and options.arg:
        return source._replace(shapes=_shapes(options, source.module))
    return source


def _read(options: argparse.Namespace, files: Inputs | None) -> tuple[ImportedModule, list[Any]]:
    file, _, name = options.program.rpartition(":")
    load_plugins(options)
    with redirect_stdout(sys.stderr):
        if file.endswith(".py"):
            function = _function_in(file, name)
            arguments = files.for_function(function) if files else []
            source = resolve(function, _examples(options, arguments), options.platform)
        else:
            source = _saved_module(options)
    source = _with_options(options, source)
    if source.traced is None:
        arguments = files.for_module(source.module) if files else []
    return source, arguments


def _saved_module(options: argparse.Namespace) -> ImportedModule:
    if options.program.endswith(".py"):
        options.usage_error(f"name the function too, as in {options.program}:forward")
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


def _examples(options: argparse.Namespace, arguments: list[Any]) -> list[Any]:
    import jax

    from hlo_frontend.importers.leaves import is_raw

    if not options.arg and any(map(is_raw, jax.tree.leaves(arguments))):
        options.usage_error("NumPy's files do not name types such as bf16; give each with --arg")
    return _abstract_arguments(options) or arguments


def _abstract_arguments(options: argparse.Namespace) -> list[Any]:
    import jax

    from conversion.runtime.arrays import dtype_of

    scope, arguments = jax.export.SymbolicScope(), []
    for text in options.arg:
        element, sizes = _split_type(options, text)
        try:
            dtype, shape = dtype_of(element), jax.export.symbolic_shape(sizes, scope=scope)
        except ValueError as error:
            options.usage_error(f"--arg '{text}': {error}")
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            jax.config.update("jax_enable_x64", True)
        arguments.append(jax.ShapeDtypeStruct(shape, dtype))
    return arguments


def _split_type(options: argparse.Namespace, text: str) -> tuple[Type, str]:
    """Splits `f32[8,128]` into the element type and the text of the sizes."""
    parts = re.fullmatch(r"(\w+)(?:\[(.*)\])?", text.strip())
    try:
        if parts is None:
            raise ValueError("it must look like f32[8,128]")
        name = re.sub(r"^u(?=\d)", "ui", re.sub(r"^s(?=\d)", "i", parts[1]))
        element, sizes = parse_type(_JAX_NAMES.get(name, name)), parts[2] or ""
    except ValueError as error:
        options.usage_error(f"--arg '{text}': {error}")
    return element, sizes


def _shapes(options: argparse.Namespace, module: Module) -> GivenShapes:
    """The shapes that `--arg` gives a saved module. The element types must be the module's."""
    parameters = parameters_of(module)
    if len(options.arg) != len(parameters):
        raise Error(
            f"@{entry_of(module).symbol} takes {len(parameters)} arguments,"
            f" but got {len(options.arg)} with --arg",
            notes=["give one for each; --arg _ leaves an argument as it is"],
        )
    shapes: list[list[int | None] | None] = []
    for position, (text, (name, type, _)) in enumerate(zip(options.arg, parameters, strict=True)):
        if text == "_":
            shapes.append(None)
            continue
        element, listed = _split_type(options, text)
        sizes = listed.replace(",", " ").split()
        if not all(re.fullmatch(r"\?|[A-Za-z_]\w*|[0-9]{1,18}", size) for size in sizes):
            options.usage_error(f"--arg '{text}': a size is a number, or ? to leave it as it is")
        if element is not getattr(type.element, "storage", type.element):
            which = f" (it is {name})" if name else ""
            raise Error(f"argument {position} is a {type}, so cannot be {text}{which}")
        shapes.append([int(size) if size.isdecimal() else None for size in sizes])
    return shapes
