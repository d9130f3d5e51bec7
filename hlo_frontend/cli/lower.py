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

from conversion.rewrite.passes import paused_collector
from hlo_frontend.cli.inputs import (
    add_form_options,
    add_program_options,
    add_xla_version_option,
    read_program,
)
from hlo_frontend.output import is_standard_output, replacing_together
from hlo_frontend.pipeline import lower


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


def run(options: argparse.Namespace) -> int:
    if options.weights and options.weights.resolve() == Path(options.program).resolve():
        options.usage_error("the weights would replace the input")
    with paused_collector(), replacing_together():
        lowered = lower(
            read_program(options),
            target=options.target,
            xla_version=options.xla_version,
            donate=options.donate,
            weights=options.weights,
            keep=options.keep,
            fuse=options.fuse,
            transform=options.transform,
            allow_unregistered=options.allow_unregistered_dialect,
        )
        file = sys.stdout.buffer if is_standard_output(options.output) else options.output
        lowered.write(file, generic=options.print_generic, locations=options.print_locations)
        gc.freeze()  # or Python would scan all the IR on its way out
    return 0
