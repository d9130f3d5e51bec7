"""Runs the array functions of JAX here and on JAX, over dtypes, shapes and transformations.

examples:
  hlo-frontend conformance --quick
  hlo-frontend conformance 'numpy.linalg.*' sort --dtype float32 --engine native
  hlo-frontend conformance --json results.json --html results.html
  hlo-frontend conformance --plugin acme.py --engine acme --baseline results.json
"""

import argparse
import os
import sys
from pathlib import Path

import jax.numpy as jnp
from attrs import evolve
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from conversion.engines.program import check_engine
from conversion.engines.tools import OWN_ENGINES
from conversion.targets import TARGETS
from hlo_frontend.cli.inputs import add_plugin_option
from hlo_frontend.cli.overwriting import Output
from hlo_frontend.conformance import run as runner
from hlo_frontend.conformance.baseline import Baseline
from hlo_frontend.conformance.results import DTYPES, Plan, Result
from hlo_frontend.output import atomic_file
from hlo_frontend.plugins import load_all_plugins


def _dtype(text: str) -> str:
    dtype = jnp.dtype(text)
    if not (dtype.kind == "b" or jnp.issubdtype(dtype, jnp.number)):
        raise ValueError(text)
    return str(dtype.name)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="a function or a glob; default: all")
    add("--dtype", action="append", type=_dtype, help=f"default: {', '.join(DTYPES)}")
    add("--cell", type=_dtype, metavar="DTYPE", help="of the dtypes, report only this one")
    add(
        "--engine",
        action="append",
        metavar="NAME",
        help="also mlir, iree or that of a plug-in; default: native and numpy",
    )
    add("--target", choices=TARGETS, default=TARGETS[0])
    add("--seed", type=int, default=0)
    add("--quick", action="store_true", help="one case for each function")
    add("--jobs", "-j", type=int, default=os.cpu_count(), metavar="N", help="default: the cores")
    add("--list", action="store_true", help="print the names, and run nothing")
    add("--json", type=Path, metavar="FILE", help="write every case here")
    add("--html", type=Path, metavar="FILE", help="write a page of functions by dtypes here")
    add("--save", type=Path, metavar="DIR", help="write each case's IR, inputs and results here")
    add("--baseline", type=Path, metavar="FILE", help="from --json: fail only on what is new")
    add_plugin_option(parser)


def outputs(options: argparse.Namespace) -> list[Output]:
    return [Output(options.json, updates="baseline"), Output(options.html)]


def run(options: argparse.Namespace) -> int:
    if options.jobs < 1 or options.seed < 0:
        options.usage_error("--jobs must be positive, and --seed not negative")
    for path in filter(None, (options.json, options.html)):
        if not path.parent.is_dir():
            options.usage_error(f"there is no folder {path.parent}")
    names = runner.select(options.names)
    if options.list:
        print(*names, sep="\n")
        return 0
    dtypes, engines = tuple(options.dtype or DTYPES), tuple(options.engine or OWN_ENGINES)
    if options.cell is not None:
        if options.cell not in dtypes:
            options.usage_error(f"--cell must be one of the dtypes: {', '.join(dtypes)}")
        dtypes = dtypes[: dtypes.index(options.cell) + 1]
    load_all_plugins(options.plugin)
    for engine in engines:
        check_engine(engine)
    baseline, folder = Baseline(options.baseline), options.save and str(options.save)
    if options.save:
        options.save.mkdir(parents=True, exist_ok=True)
    settings = options.target, options.seed, options.quick, tuple(options.plugin)
    plan = Plan(dtypes, engines, *settings, folder, options.cell)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console, is_hidden = Console(stderr=True), not sys.stderr.isatty()
    with Progress(*columns, console=console, transient=True, disable=is_hidden) as bar:
        task = bar.add_task("checking", total=len(names))

        def advance(result: Result) -> None:
            for case in baseline.new_failures(plan.reported(result)):
                where = ", ".join(filter(None, (case.dtype, case.variant, case.engine)))
                print(f"{case.status}: {result.name} ({where}): {case.message}", flush=True)
            bar.advance(task)

        summary = runner.run(names, plan, options.jobs, advance)
    summary = evolve(summary, results=tuple(map(plan.reported, summary.results)))
    for path, text in ((options.json, summary.as_json), (options.html, summary.as_html)):
        if path is not None:
            with atomic_file(path) as file:
                file.write(text().encode())
    for group, counts in summary.groups.items():
        skipped = f"; JAX takes no case of {counts['not run']}" if counts["not run"] else ""
        print(
            f"jax.{group}: {counts['pass']} of {counts['functions']} functions pass "
            f"({counts['cases']} cases{skipped})"
        )
    if options.baseline is None:
        return 0 if summary.ok else 1
    new = sum(len(baseline.new_failures(result)) for result in summary.results)
    mended = sum(map(baseline.mended_count, summary.results))
    print(f"against the baseline, {new} cases are newly wrong and {mended} newly right")
    return 0 if not new and any(result.cases for result in summary.results) else 1
