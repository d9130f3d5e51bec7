"""Compiles a module to a shared library or an object file, with a C header beside it.

examples:
  hlo-frontend compile model.mlir -o model.so
  hlo-frontend compile model.py:forward --arg 'f32[n,128]' -o model.o --triple aarch64-linux-gnu
"""

import argparse
from pathlib import Path

from hlo_frontend.cli.inputs import (
    add_callback_option,
    add_program_options,
    add_xla_version_option,
    read_program,
)
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.pipeline import lower


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_xla_version_option(parser)
    add_callback_option(parser)
    parser.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="OUT", help="NAME.so or NAME.o"
    )
    parser.add_argument("--name", help="what the C functions begin with; default: OUT's name")
    parser.add_argument(
        "--triple", help="x86_64-linux-gnu or aarch64-linux-gnu; default: this system"
    )
    parser.add_argument(
        "--cpu", help="such as x86-64-v3; default: this one or, with --triple, the baseline"
    )
    parser.add_argument(
        "--threads", type=int, metavar="N", help="how many to tune for; default: this machine's"
    )
    parser.add_argument("--donate", action="store_true", help="update donated arguments in place")


def outputs(options: argparse.Namespace) -> list[Output]:
    header = options.output.parent / f"{options.output.stem}.h"
    return [Output(options.output), Output(header)]


def run(options: argparse.Namespace) -> int:
    lowered = lower(
        read_program(options),
        target=options.target,
        xla_version=options.xla_version,
        drop_callbacks=options.drop_callbacks,
    )
    lowered.compile_to(
        options.output,
        name=options.name,
        triple=options.triple,
        cpu=options.cpu,
        threads=options.threads,
        donate=options.donate,
    )
    return 0
