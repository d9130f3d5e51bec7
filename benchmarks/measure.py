"""Times two things side by side, in turns, so that a change in load affects both."""

import importlib.util
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    what: str
    against: str
    figure: str
    target: str
    is_met: bool


def speed_row(what, against, ours, theirs, target):
    ratio = theirs / ours
    figure = f"{ratio:.2f}x ({ours * 1e3:,.0f} ms, {theirs * 1e3:,.0f} ms)"
    return Row(what, against, figure, f"{target}x", ratio >= target)


def in_turns(*measures, rounds=7):
    """The median of each measure."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def wall_time(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def steady_time(function, seconds=0.1):
    """The median over a burst of calls, once the other side's threads have gone to sleep."""
    time.sleep(0.05)
    function()
    times = [wall_time(function)]
    while sum(times) < seconds:
        times.append(wall_time(function))
    return statistics.median(times)


def usage(*command, may_fail=False):
    """What a process and its children use, from start to end."""
    errors = subprocess.DEVNULL if may_fail else None
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode < 0 or (process.returncode and not may_fail):
        raise subprocess.CalledProcessError(process.returncode, command)
    return used


def cpu_time(*command, may_fail=False):
    used = usage(*command, may_fail=may_fail)
    return used.ru_utime + used.ru_stime


def ours(*arguments):
    return [Path(sys.executable).with_name("hlo-frontend"), *arguments]


def iree(name):
    """The binary itself, without the start-up of its Python launcher."""
    [root] = importlib.util.find_spec("iree.compiler").submodule_search_locations
    return Path(root, "_mlir_libs", name)


def speed_up_rows(title, runs, mean_goal, worst_goal):
    speed_ups = [run.jax / run.native for run in runs]
    figures = (
        (f"{title}: run time, geometric mean", statistics.geometric_mean(speed_ups), mean_goal),
        ("The same, worst program", min(speed_ups), worst_goal),
    )
    return [Row(name, "`jax.jit`", f"{x:.2f}x", f"{goal}x", x >= goal) for name, x, goal in figures]


def scratch_row(title, runs):
    ratio = max(run.scratch / (run.xla_scratch + 1e6) for run in runs)
    return Row(title, "XLA's + 1 MB", f"{ratio:.2f}", "at most 1.5", ratio <= 1.5)
