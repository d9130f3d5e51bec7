"""Lowers a module to linalg MLIR.

examples:
  hlo-frontend lower model.mlir -o model.linalg.mlir
  hlo-frontend lower model.py:forward --arg 'f32[8,128]' --target upstream
  hlo-frontend lower model.mlir --arg 'i32[1,64]' --weights model.safetensors -o small.mlir
"""

import argparse
import gc
import sys
from pathlib import Path
from typing import BinaryIO

from conversion.ir import Diagnostic, Error
from conversion.rewrite.passes import paused_collector
from hlo_frontend.cli.inputs import (
    add_form_options,
    add_program_options,
    add_xla_version_option,
    load_plugins,
    read_part,
    read_program,
)
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.importers.files import read_bytes
from hlo_frontend.output import is_standard_output, output_file, replacing_together
from hlo_frontend.pipeline import lower
from hlo_frontend.source import ImportedModule


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_xla_version_option(parser)
    add_form_options(parser)
    parser.add_argument(
        "--weights", type=Path, metavar="FILE", help="put large constants in this safetensors file"
    )
    parser.add_argument(
        "-o", dest="output", type=Path, metavar="OUT", help="default: standard output"
    )
    parser.add_argument(
        "--transform", type=Path, metavar="SCRIPT", help="apply this transform script to the result"
    )
    parser.add_argument(
        "--donate", action="store_true", help="let the upstream target overwrite donated arguments"
    )
    parser.add_argument("--print-generic", action="store_true", help="use MLIR's generic form")
    parser.add_argument("--print-locations", action="store_true", help="keep the source lines")
    parser.add_argument(
        "--allow-unregistered-dialect",
        action="store_true",
        help="pass ops of foreign dialects through",
    )
    parser.add_argument(
        "--split-input-file",
        action="store_true",
        help="lower each module of a file that has several, with or without `// -----`",
    )


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.output, updates="module"), Output(options.weights, updates="weights")]


def run(options: argparse.Namespace) -> int:
    if options.split_input_file and (options.weights or ".py:" in options.program):
        options.usage_error("--split-input-file goes with a saved file, and without --weights")
    with paused_collector(), replacing_together():
        if options.split_input_file:
            _lower_each(options)
        else:
            file = sys.stdout.buffer if is_standard_output(options.output) else options.output
            _lower_into(file, read_program(options), options)
        gc.freeze()  # or Python would scan all the IR on its way out
    return 0


def _lower_each(options: argparse.Namespace) -> None:
    """Lowers each module of a file.

    If any fails, one error lists all faults, and the file of `-o` is not written.
    """
    from hlo_frontend.importers.parts import SEPARATOR, parts_in

    load_plugins(options)
    data, name = read_bytes(options.program)
    faults: list[Diagnostic] = []
    with output_file(options.output) as file:
        for position, part in enumerate(parts_in(data)):
            file.write(SEPARATOR + b"\n" if position else b"")
            try:
                _lower_into(file, read_part(options, part.text_in(data), name), options)
            except Error as error:
                faults += error.diagnostics
        if faults:
            raise Error.of_all(faults).about(name)


def _lower_into(file: BinaryIO | Path, source: ImportedModule, options: argparse.Namespace) -> None:
    lowered = lower(
        source,
        target=options.target,
        xla_version=options.xla_version,
        donate=options.donate,
        weights=options.weights,
        keep=options.keep,
        fuse=options.fuse,
        drop_callbacks=options.drop_callbacks,
        transform=options.transform,
        allow_unregistered=options.allow_unregistered_dialect,
    )
    lowered.write(file, generic=options.print_generic, locations=options.print_locations)
