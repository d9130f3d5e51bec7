"""Chooses the subcommand, and turns errors into messages and an exit status."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from conversion.ir import Error
from conversion.rewrite.passes import paused_collector
from hlo_frontend.version import __version__

COMMANDS = {
    "lower": "lower a module to linalg MLIR",
    "run": "lower a module and run it",
    "compile": "compile a module to a library for C",
    "check": "run a module here and on JAX, and compare",
    "reduce": "shrink a failing module to a few ops",
    "conformance": "compare the functions of jax.numpy and more with JAX",
    "ops": "list what is supported, or what a module needs",
    "opt": "run passes on MLIR, as mlir-opt does",
    "explain": "show a program after each pass, on one page",
    "batch": "lower many saved modules into a folder",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command. The exit status is 0 if done, 1 if refused or mismatched, 2 if misused."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="hlo-frontend", description="Lowers StableHLO and MHLO to linalg MLIR."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name in arguments[:1]:  # the others' imports would slow the start
            with paused_collector():  # imports make many objects, and little garbage
                module = import_module(f"hlo_frontend.cli.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run, usage_error=command.error)
            command.set_defaults(list_outputs=getattr(module, "outputs", lambda _: []))
            module.configure(command)
            arguments = getattr(module, "prepare", list)(arguments)
    options = parser.parse_args(arguments)
    options.outputs = options.list_outputs(options)
    _protect_inputs(options)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except Error as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MemoryError:
        print("error: there is not enough memory", file=sys.stderr)
        return 1
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more
        if isinstance(error, BrokenPipeError):
            return 128 + getattr(signal, "SIGPIPE", 13)  # Windows has no such signal
        print(Error(error.strerror or str(error)).about(error.filename), file=sys.stderr)
        return 1
    return status


def _protect_inputs(options: argparse.Namespace) -> None:
    from hlo_frontend.cli.overwriting import protect_named_inputs  # `--help` need not import it

    try:
        protect_named_inputs(options)
    except Error as error:
        options.usage_error(error.diagnostics[0].message)
