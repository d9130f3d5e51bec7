"""Writes one page that shows a program after each pass, and what became of each line.

examples:
  hlo-frontend explain model.py:forward --arg 'f32[8,128]' -o page.html
  hlo-frontend explain model.mlir --target upstream -o page.html
"""

import argparse
from pathlib import Path

from hlo_frontend.api import explain
from hlo_frontend.cli.inputs import (
    add_form_options,
    add_program_options,
    add_xla_version_option,
    read_program,
)
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.output import output_file


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_xla_version_option(parser)
    add_form_options(parser)
    parser.add_argument("-o", dest="output", type=Path, required=True, metavar="PAGE.html")


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.output)]


def run(options: argparse.Namespace) -> int:
    explanation = explain(
        read_program(options),
        target=options.target,
        xla_version=options.xla_version,
        keep=options.keep,
        fuse=options.fuse,
        drop_callbacks=options.drop_callbacks,
    )
    with output_file(options.output) as file:
        file.write(explanation.html.encode())
    if explanation.error is not None:
        raise explanation.error
    return 0
