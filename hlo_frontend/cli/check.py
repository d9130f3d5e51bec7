"""Runs a program here and on JAX, and compares the results. Inputs are random unless given.

examples:
  hlo-frontend check model.mlir
  hlo-frontend check model.py:forward --input x.npy --rtol 1e-3
"""

import argparse

from hlo_frontend.api import check
from hlo_frontend.cli.inputs import (
    add_engine_options,
    add_form_options,
    add_program_options,
    read_program_and_inputs,
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)
    add_form_options(parser)
    parser.add_argument(
        "--no-explain",
        dest="explain",
        action="store_false",
        help="do not trace a mismatch to a stage and an op",
    )


def add_check_options(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_engine_options(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the random inputs")
    parser.add_argument("--rtol", type=float, help="relative tolerance; default: by dtype")
    parser.add_argument("--atol", type=float, help="absolute tolerance; default: by dtype")


def run(options: argparse.Namespace) -> int:
    source, arrays = read_program_and_inputs(options)
    settings = {
        name: getattr(options, name)
        for name in ("engine", "target", "rtol", "atol", "seed", "explain", "keep", "fuse")
    }
    report = check(source, *arrays, **settings)
    print(report)
    return 0 if report.ok else 1
