"""How many threads a program uses when Python calls it."""

import os

from conversion.diagnostics.errors import ExecutionError

THREADS_VARIABLE = "HLO_FRONTEND_THREADS"
MOST_THREADS = 256


def thread_count() -> int:
    setting = os.environ.get(THREADS_VARIABLE)
    if not setting:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(cores or 1, MOST_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= MOST_THREADS):
        raise ExecutionError(
            f"{THREADS_VARIABLE} must be from 1 to {MOST_THREADS}, not '{setting}'"
        )
    return int(setting)
