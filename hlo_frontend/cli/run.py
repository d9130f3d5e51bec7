"""Lowers a module, runs it, and prints or saves the results.

examples:
  hlo-frontend run model.mlir --input x.npy w.npy -o results.npz
"""

import argparse
from pathlib import Path

import numpy as np

from hlo_frontend.cli.inputs import (
    add_engine_options,
    add_program_options,
    add_xla_version_option,
    read_arrays,
    read_program,
)
from hlo_frontend.output import atomic_file
from hlo_frontend.pipeline import lower


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_xla_version_option(parser)
    add_engine_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="OUT.npz",
        help="saves the results as arr_0, arr_1, ...",
    )


def run(options: argparse.Namespace) -> int:
    arrays = read_arrays(options.input)
    source = read_program(options, arrays)
    if source.traced is not None:
        arrays = source.traced.flatten(arrays, {})
    lowered = lower(
        source._replace(traced=None), target=options.target, xla_version=options.xla_version
    )
    results = lowered.compile(options.engine)(*arrays)
    if options.output is None:
        for position, result in enumerate(results):
            print(f"result {position}: {result.dtype}{list(result.shape)}\n{result}")
    else:
        with atomic_file(options.output) as file:
            np.savez(file, *results)
    return 0
