"""Lowers a module, runs it, and prints or saves the results.

examples:
  hlo-frontend run model.mlir --input x.npy w.npy -o results.npz
  hlo-frontend run model.mlir --input params.safetensors x.npy
  hlo-frontend run model.py:forward --arg 'f32[8,128]' --input x.npy --profile
"""

import argparse
from pathlib import Path

import numpy as np

from conversion.engines.outside import target_for
from hlo_frontend.cli.inputs import (
    add_engine_options,
    add_form_options,
    add_program_options,
    add_xla_version_option,
    read_program_and_inputs,
)
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.output import atomic_file
from hlo_frontend.pipeline import lower
from hlo_frontend.source import entry_of, result_paths


def configure(parser: argparse.ArgumentParser) -> None:
    add_program_options(parser)
    add_xla_version_option(parser)
    add_form_options(parser)
    add_engine_options(parser)
    parser.add_argument(
        "--profile", action="store_true", help="list the kernels by time, in place of the results"
    )
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        metavar="OUT.npz",
        help="saves the results as arr_0, arr_1, ...",
    )


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.output)]


def run(options: argparse.Namespace) -> int:
    if options.profile and options.engine != "native":
        options.usage_error("--profile needs the native engine")
    source, arrays = read_program_and_inputs(options)
    if source.convention and source.convention.kept and not (arrays or options.profile):
        options.usage_error("--arg gives only types; give the function's arrays with --input")
    if source.convention is not None and (arrays or not options.profile):
        arrays = source.convention.flatten(arrays, {})
    lowered = lower(
        source._replace(traced=None),
        target=target_for(options.engine, options.target),
        xla_version=options.xla_version,
        keep=options.keep,
        fuse=options.fuse,
        drop_callbacks=options.drop_callbacks,
    )
    if options.profile:
        from hlo_frontend.cli.profile import print_profile

        results = print_profile(lowered.module, arrays)
    else:
        results = lowered.compile(options.engine)(*arrays)
    if options.output is None:
        paths = result_paths(entry_of(lowered.module))
        for position, result in enumerate(() if options.profile else results):
            type = f"{result.dtype}{list(result.shape)}"
            print(f"result {position}: {type}{paths[position]}\n{result}")
    else:
        with atomic_file(options.output) as file:
            np.savez(file, *results)
    return 0
