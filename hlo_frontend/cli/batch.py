"""Lowers many saved modules into a folder. A file that fails costs that file alone.

Run it again to go on after an interruption: what is already converted is skipped.

examples:
  hlo-frontend batch models/ -o lowered/
  hlo-frontend batch dump/ -o lowered/ --include '*before_optimizations*' --check --html report.html
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hlo_frontend.batch import FileReport, convert
from hlo_frontend.batch.run import DEFAULT_TIMEOUT
from hlo_frontend.cli.inputs import (
    add_engine_option,
    add_form_options,
    add_lowering_options,
    add_xla_version_option,
)
from hlo_frontend.cli.overwriting import Output, module_files, protect
from hlo_frontend.output import atomic_file
from hlo_frontend.pages import printable

_MOST_ERRORS_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="files, and folders to search")
    add("-o", dest="output", type=Path, required=True, metavar="DIR")
    add(
        "--include",
        action="append",
        default=[],
        metavar="GLOB",
        help="take these files of a folder; default: those with the usual endings",
    )
    add_lowering_options(parser)
    add_xla_version_option(parser)
    add_form_options(parser)
    add("--check", action="store_true", help="also compare each module with JAX")
    add_engine_option(parser)
    add("--jobs", "-j", type=_count, metavar="N", help="default: one for each core")
    add(
        "--timeout",
        type=_seconds,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="for each file; default: %(default)g",
    )
    add(
        "--memory-limit",
        type=_size,
        metavar="SIZE",
        help="for each file, such as 4G; default: half of this machine's memory",
    )
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster of this scheduler")
    add("--junit", type=Path, metavar="FILE", help="write the report as JUnit XML too")
    add("--html", type=Path, metavar="FILE", help="write the report as a page too")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _seconds(text: str) -> float:
    if not re.fullmatch(r"\d*\.?\d+", text) or float(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive number of seconds")
    return float(text)


def _size(text: str) -> int:
    parts = re.fullmatch(r"(\d*\.?\d+) ?([KMGT])I?B?", text.upper())
    if parts is None or float(parts[1]) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 512M or 4G")
    return int(float(parts[1]) * (1024 << 10 * "KMGT".index(parts[2])))


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.junit), Output(options.html), Output(options.output / "report.json")]


def run(options: argparse.Namespace) -> int:
    names = "include target entry platform xla_version keep fuse drop_callbacks check engine"
    names += " jobs timeout memory_limit scheduler"
    settings = {name: getattr(options, name) for name in names.split()}
    with _progress_bar() as progress:
        report = convert(
            options.paths, options.output, plugins=options.plugin, progress=progress, **settings
        )
    errors = [file.error for file in report.files if file.error is not None]
    for error in errors[:_MOST_ERRORS_SHOWN]:
        print(printable(error), file=sys.stderr)
    if len(errors) > _MOST_ERRORS_SHOWN:
        print(f"the other errors are in {options.output / 'report.json'}", file=sys.stderr)
    print(report)
    for path, text in ((options.junit, report.as_junit), (options.html, report.as_html)):
        if path is not None:
            found = (part for file in report.files for part in module_files(Path(file.input)))
            protect([Output(path)], found)  # only now are the files of the folders known
            with atomic_file(path) as file:
                file.write(text().encode())
    return 0 if report.ok else 1


@contextmanager
def _progress_bar() -> Iterator[Callable[[FileReport, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task, failures = bar.add_task("converting", total=None), 0

        def advance(file: FileReport, total: int) -> None:
            nonlocal failures
            failures += file.error is not None
            label = f"converting ([red]{failures} failed[/])" if failures else "converting"
            bar.update(task, total=total, advance=1, description=label)

        yield advance
