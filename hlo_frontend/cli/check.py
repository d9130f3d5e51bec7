"""Runs a program here and on JAX, and compares the results. Inputs are random unless given.

examples:
  hlo-frontend check model.mlir
  hlo-frontend check model.py:forward --input x.npy --rtol 1e-3
  hlo-frontend check model.mlir --engine iree
"""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hlo_frontend.checking.check import judge
from hlo_frontend.checking.progress import LOGGER
from hlo_frontend.cli.inputs import (
    add_engine_options,
    add_form_options,
    add_program_options,
    read_program_and_inputs,
)

_QUIET_SECONDS = 3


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
    names = "engine", "target", "rtol", "atol", "seed", "keep", "fuse", "drop_callbacks"
    with _showing_progress():
        source, arrays = read_program_and_inputs(options)
        report, explained = judge(source, *arrays, **{x: getattr(options, x) for x in names})
        print(report, flush=True)
        if options.explain and not report.ok:
            full = explained()
            causes = [f"note: {x}" for x in full.notes if x not in report.notes]
            print(*causes, *filter(None, [full.culprit]), sep="\n")
    return 0 if report.ok else 1


@contextmanager
def _showing_progress() -> Iterator[None]:
    """Logs progress to standard error, once the check has run for a few seconds."""
    start, shown = time.time(), set()

    def is_news(record: logging.LogRecord) -> bool:
        record.seconds = record.created - start
        if record.created - start < _QUIET_SECONDS or record.msg in shown:
            return False
        shown.add(record.msg)
        return True

    handler = logging.StreamHandler()
    handler.addFilter(is_news)
    handler.setFormatter(logging.Formatter("[%(seconds).0f s] %(message)s"))
    LOGGER.setLevel(logging.INFO)
    LOGGER.addHandler(handler)
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(logging.NOTSET)
