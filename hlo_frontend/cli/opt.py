"""Runs passes on MLIR, with the conventions of mlir-opt. Each pass is an option of its own.

examples:
  hlo-frontend opt input.mlir --linalg-fuse-elementwise-ops --cse
  hlo-frontend opt input.mlir --lower-quant-ops='round-half-even saturate'
  hlo-frontend opt input.mlir --pass-pipeline='builtin.module(func.func(canonicalize,cse))'
  hlo-frontend opt --list-passes
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.opt import describe_passes, parse_pipeline
from conversion.opt.driver import OptError
from conversion.opt.pipelines import parse_step
from conversion.rewrite.passes import Step
from hlo_frontend.api import opt
from hlo_frontend.cli.inputs import add_plugin_option
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.importers.files import read_for_editing
from hlo_frontend.output import output_file
from hlo_frontend.plugins import load_all_plugins

_FLAGS = {
    "--list-passes": "list the passes and their options",
    "--split-input-file": "treat each part between lines of `// -----` on its own",
    "--verify-diagnostics": "expect just the errors that `// expected-error {{...}}` names",
    "--mlir-print-op-generic": "print MLIR's generic form",
    "--mlir-print-debuginfo": "print each op's location",
    "--mlir-print-ir-after-all": "print the IR after each pass, to standard error",
    "--mlir-timing": "print the time of each pass, to standard error",
    "--trace": "print each rule that applied, or why it did not, to standard error",
    "--allow-unregistered-dialect": "changes nothing: any op in the generic form parses",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.allow_abbrev = False
    parser.add_argument("program", nargs="?", default="-", metavar="INPUT")
    parser.add_argument(
        "-o", dest="output", type=Path, metavar="OUT", help="default: standard output"
    )
    parser.add_argument("--pass-pipeline", metavar="PIPELINE")
    for flag, summary in _FLAGS.items():
        parser.add_argument(flag, action="store_true", help=summary)
    add_plugin_option(parser)
    parser.add_argument(
        "--pass", dest="passes", action="append", default=[], help=argparse.SUPPRESS
    )


def prepare(arguments: list[str]) -> list[str]:
    """Rewrites a command line in mlir-opt's style for argparse.

    A flag may have one dash or two, and each pass becomes `--pass=...`, since argparse would take a
    pass whose options hold spaces for a file name.
    """
    prepared = []
    for argument in arguments:
        flag, *_ = argument.partition("=")
        flag = f"--{flag.lstrip('-')}"
        if not argument.startswith("-") or len(flag) <= len("--o"):
            prepared.append(argument)
        elif flag in (*_FLAGS, "--pass-pipeline", "--plugin", "--help"):
            prepared.append(f"--{argument.lstrip('-')}")
        else:
            prepared.append(f"--pass={argument.lstrip('-')}")
    return prepared


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.output, updates="module")]


def run(options: argparse.Namespace) -> int:
    load_all_plugins(options.plugin)
    if options.list_passes:
        _list_passes()
        return 0
    steps = _steps(options)
    timings: dict[str, float] = defaultdict(float)

    def after_each(step: Step, module: Module, seconds: float) -> None:
        timings[step.name] += seconds
        if options.mlir_print_ir_after_all:
            print(f"// -----// IR Dump After {step.name} //----- //\n{module}", file=sys.stderr)

    source, name = read_for_editing(options.program)
    try:
        text = opt(
            source,
            *steps,
            name=name,
            split_input_file=options.split_input_file,
            verify_diagnostics=options.verify_diagnostics,
            generic=options.mlir_print_op_generic,
            locations=options.mlir_print_debuginfo,
            after_each=after_each,
            trace=(lambda attempt: print(attempt, file=sys.stderr)) if options.trace else None,
        )
    except OptError as error:
        if options.output is None:
            sys.stdout.write(error.output)
        raise
    with output_file(options.output) as file:
        file.write(text.encode())
    if options.mlir_timing:
        _print_timings(timings)
    return 0


def _steps(options: argparse.Namespace) -> list[Step]:
    if options.pass_pipeline is not None and options.passes:
        options.usage_error("--pass-pipeline cannot be combined with single passes")
    try:
        singles = [parse_step(*entry.partition("=")[::2]) for entry in options.passes]
        return singles or parse_pipeline(options.pass_pipeline or "")
    except Error as error:
        options.usage_error(str(error).removeprefix("error: "))
        raise


def _list_passes() -> None:
    for name, summary, defaults in describe_passes():
        print(f"--{name}\n    {summary}")
        for option, default in defaults.items():
            print(
                f"      {option}={str(default).lower() if isinstance(default, bool) else default}"
            )


def _print_timings(timings: dict[str, float]) -> None:
    total = sum(timings.values())
    print("Execution time report\n  ----Wall Time----  ----Name----", file=sys.stderr)
    for name, seconds in (*timings.items(), ("Total", total)):
        print(f"  {seconds:8.4f} ({seconds / (total or 1):6.1%})  {name}", file=sys.stderr)
