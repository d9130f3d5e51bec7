"""Shrinks a module that mismatches, is refused, or fails a command, to a few ops and their inputs.

examples:
  hlo-frontend reduce model.mlir -o small.mlir
  hlo-frontend reduce model.mlir --engine iree -o for-iree.mlir
  hlo-frontend reduce model.mlir --test 'iree-compile {}' --match 'failed to legalize'
  hlo-frontend reduce model.mlir --target upstream --lowered --test 'mlir-opt {} --canonicalize'
"""

import argparse
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.engines.outside import OUTSIDE_ENGINES
from conversion.engines.program import checked_argument
from conversion.engines.tools import OWN_ENGINES
from conversion.ir import Error
from conversion.runtime.arrays import Array
from hlo_frontend.checking.check import random_trial
from hlo_frontend.checking.compare import Tolerance
from hlo_frontend.checking.fragments import Fragment
from hlo_frontend.checking.inputs import random_inputs
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.shrinking import command_failure, own_failure, reduce
from hlo_frontend.checking.tool_cases import smallest_tool_case
from hlo_frontend.checking.verdict import Settings
from hlo_frontend.cli.check import add_check_options
from hlo_frontend.cli.inputs import read_program_and_inputs, refuse_shapes
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.output import atomic_file
from hlo_frontend.source import entry_of


def configure(parser: argparse.ArgumentParser) -> None:
    add_check_options(parser)
    parser.add_argument(
        "-o",
        dest="output",
        type=Path,
        default=Path("reduced.mlir"),
        metavar="OUT",
        help="the inputs go beside it, as .npz; default: reduced.mlir",
    )
    parser.add_argument("--test", metavar="COMMAND", help="must keep failing; {} is the file")
    parser.add_argument(
        "--match", default="", metavar="REGEX", help="COMMAND must keep printing it"
    )
    parser.add_argument("--lowered", action="store_true", help="give COMMAND the lowered module")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one run of COMMAND")


def outputs(options: argparse.Namespace) -> list[Output]:
    endings = [".npz"]
    if options.test is None and options.engine not in OWN_ENGINES:
        endings += ".hlo.mlir", ".hlo.npz", ".expected.npz"
    beside = (options.output.parent / (options.output.stem + ending) for ending in endings)
    return [Output(path) for path in (options.output, *beside)]


def run(options: argparse.Namespace) -> int:
    if options.test is None and (options.match or options.lowered):
        options.usage_error("--match and --lowered go with --test")
    if options.test is not None and "{}" not in options.test:
        options.usage_error("--test needs {} where the file goes")
    if options.output.suffix == ".npz" or options.output.is_dir() or str(options.output) == "-":
        options.usage_error("-o names a file for the module; the inputs go beside it")
    if not options.output.parent.is_dir():
        options.usage_error(f"there is no folder {options.output.parent}")
    try:
        re.compile(options.match)
    except re.error as error:
        options.usage_error(f"--match: {error}")

    source, arrays = read_program_and_inputs(options)
    refuse_shapes(options, source)
    if source.convention is not None and arrays:
        arrays = source.convention.flatten(arrays, {})
    types = entry_of(Fragment.whole(source.module).home).type.inputs
    settings = Settings(
        options.engine,
        options.target,
        Tolerance(options.rtol, options.atol),
        callbacks=source.callbacks,
    )

    def prepare(module: Module) -> object:
        return settings.lower(module) if options.lowered else module

    symptom = own_failure(settings)
    if options.test is not None:
        symptom = command_failure(options.test, prepare, options.match, options.timeout)
    if arrays and len(arrays) != len(types):
        raise Error(f"the program takes {len(types)} arguments, but got {len(arrays)}")
    inputs = list(map(checked_argument, range(len(types)), arrays, types))
    if not inputs:
        inputs = random_inputs(types, options.seed)
        with suppress(OracleError):  # the ones that `check` takes
            inputs = list(random_trial(source.module, inputs, settings).inputs)
    reduced = reduce(source.module, inputs, symptom, settings)

    case = None
    if options.test is None and options.engine in OUTSIDE_ENGINES:
        with suppress(Error):  # the symptom may be our own refusal
            case = smallest_tool_case(settings.lower(reduced.module), reduced.inputs, settings)

    print(f"reduced {_size(source.module)} ops to {_size(reduced.module)}: {reduced.symptom}")
    if case is None:
        _save(options.output, reduced.module, reduced.inputs)
        return 0
    _save(options.output.with_suffix(".hlo.mlir"), reduced.module, reduced.inputs)
    print(f"the {options.engine} engine is at fault on the lowered IR: {case.symptom}")
    _save(options.output, case.module, case.inputs)
    with atomic_file(expected := options.output.with_suffix(".expected.npz")) as file:
        np.savez(file, *case.expected)
    print(f"wrote the right results to {expected}")
    return 0


def _save(path: Path, module: Module, inputs: Sequence[Array]) -> None:
    with atomic_file(path) as file:
        file.write(str(module).encode())
    with atomic_file(beside := path.with_suffix(".npz")) as file:
        np.savez(file, *inputs)
    print(f"wrote {path}, and its inputs to {beside}")


def _size(module: Module) -> int:
    return sum(not (op.is_terminator or isinstance(op, Func)) for op in module.body.walk())
