"""Spreads the catalogue over child processes, so that a crash costs one function."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from functools import partial
from queue import SimpleQueue

import jax

from conversion.child import Child, ChildFailure
from conversion.engines.isolation import Isolated
from conversion.engines.outside import OUTSIDE_ENGINES, TOOLS
from conversion.engines.tools import Run
from conversion.ir import Error
from hlo_frontend.conformance.cases import run_entry
from hlo_frontend.conformance.catalogue import catalogue
from hlo_frontend.conformance.results import Case, Plan, Result, Summary
from hlo_frontend.plugins import load_all_plugins

_SECONDS_FOR_A_FUNCTION = 1800  # a limit for hangs; `hyp2f1` on all dtypes takes over five minutes
_FUNCTIONS_FOR_A_PROCESS = 60  # XLA does not give back the memory of what it has compiled


def select(patterns: Sequence[str]) -> list[str]:
    """The functions that match.

    A pattern is a glob for a whole name, or for its end: `sort` is in several modules.
    """

    def matches(name: str, pattern: str) -> bool:
        pattern = pattern.removeprefix("jax.").replace("jnp.", "numpy.")
        return fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")

    for pattern in patterns:
        if not any(matches(name, pattern) for name in catalogue()):
            raise Error(f"no function is named '{pattern}'; names look like numpy.fft.rfft")
    return [name for name in catalogue() if any(matches(name, x) for x in patterns or ["*"])]


def _prepare(plan: Plan) -> None:
    """Loads the plug-ins in a worker.

    A plug-in's engine gets a process of its own, so that a crash fails only one case.
    """
    load_all_plugins(plan.plugins)
    for name in plan.engines:
        if name in OUTSIDE_ENGINES and OUTSIDE_ENGINES[name] is not TOOLS.get(name):
            own = partial(_compile_with, name)
            isolated = partial(Isolated, name, own, prepare=partial(load_all_plugins, plan.plugins))
            OUTSIDE_ENGINES[name] = OUTSIDE_ENGINES[name]._replace(compile=isolated)


def _compile_with(engine: str, text: str) -> Run:
    return OUTSIDE_ENGINES[engine].compile(text)


def run(names: Sequence[str], plan: Plan, jobs: int, progress: Callable[[Result], None]) -> Summary:
    prepare = partial(_prepare, plan)
    children = [Child(prepare) for _ in range(jobs)]
    idle: SimpleQueue[tuple[int, int]] = SimpleQueue()
    for position in range(jobs):
        idle.put((position, 0))

    def run_one(name: str) -> Result:
        position, done = idle.get()
        if done and done % _FUNCTIONS_FOR_A_PROCESS == 0:
            children[position].close()
            children[position] = Child(prepare)
        try:
            result = children[position].call(run_entry, name, plan, timeout=_SECONDS_FOR_A_FUNCTION)
        except ChildFailure as failure:
            message = f"the process {failure.diagnostics[0].message}"
            result = Result(
                name, tuple(Case(x, "any", "", "crashed", message) for x in plan.dtypes)
            )
        idle.put((position, done + 1))
        progress(result)
        return result

    threads = ThreadPoolExecutor(jobs)
    try:
        return Summary(plan, jax.__version__, tuple(threads.map(run_one, names)))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for child in children:
            child.close()
