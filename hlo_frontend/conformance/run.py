"""Spreads the catalogue over child processes, so that a crash costs one function."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from queue import SimpleQueue

import jax

from conversion.ir import Error
from hlo_frontend.child import Child, ChildFailure
from hlo_frontend.conformance.cases import run_entry
from hlo_frontend.conformance.catalogue import catalogue
from hlo_frontend.conformance.results import Case, Plan, Result, Summary

_SECONDS_FOR_A_FUNCTION = 1800  # for a hang; `hyp2f1` on all dtypes takes over five minutes
_FUNCTIONS_FOR_A_PROCESS = 60  # XLA does not give back the memory of what it has compiled


def select(patterns: Sequence[str]) -> list[str]:
    """A pattern is a glob for a whole name, or for its end: `sort` is in several modules."""

    def matches(name: str, pattern: str) -> bool:
        pattern = pattern.removeprefix("jax.").replace("jnp.", "numpy.")
        return fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")

    for pattern in patterns:
        if not any(matches(name, pattern) for name in catalogue()):
            raise Error(f"no function is named '{pattern}'; names look like numpy.fft.rfft")
    return [name for name in catalogue() if any(matches(name, x) for x in patterns or ["*"])]


def run(names: Sequence[str], plan: Plan, jobs: int, progress: Callable[[Result], None]) -> Summary:
    children = [Child() for _ in range(jobs)]
    idle: SimpleQueue[tuple[int, int]] = SimpleQueue()
    for position in range(jobs):
        idle.put((position, 0))

    def run_one(name: str) -> Result:
        position, done = idle.get()
        if done and done % _FUNCTIONS_FOR_A_PROCESS == 0:
            children[position].close()
            children[position] = Child()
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
