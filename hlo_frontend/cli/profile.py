"""The table of `run --profile`."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import numpy as np

from conversion.codegen.options import Options
from conversion.codegen.profiling import COUNTERS, Measurement, measurements
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import LibraryCall
from conversion.engines.native import native_executable
from conversion.ir import Error
from conversion.runtime.arrays import Array
from conversion.runtime.signature import ArraySpec
from hlo_frontend.source import entry_of

_MOST_ROWS = 40
_LONGEST_REPEATED_RUN = 5.0  # seconds


def print_profile(module: Module, arrays: Sequence[Array]) -> tuple[Array, ...]:
    """Runs the module, prints the time of each kernel, and gives the results.

    A first run pays for fresh memory and threads, so a second is measured, unless the program has
    effects or is slow.
    """
    program = native_executable(module, Options(entry_of(module).symbol, profile=True))
    arrays = arrays or list(map(_sample, program.signature.arguments))
    has_effects = any(isinstance(op, LibraryCall) and op.has_side_effect for op in module.skim())
    counters = program.globals[COUNTERS]
    for _ in range(1 if has_effects else 2):
        results: tuple[Array, ...] = ()  # so that the next run has their memory again
        counters[...], start = 0, perf_counter()
        results = program(*arrays)
        if (seconds := perf_counter() - start) > _LONGEST_REPEATED_RUN:
            break
    rows = _merged(measurements(program.artifact.measured, counters))
    print(*_table(rows, seconds), sep="\n")
    return results


def _sample(spec: ArraySpec) -> Array:
    if not spec.is_static:
        raise Error(f"an argument is a {spec.type}; give the arguments with --input")
    return np.asarray(np.random.default_rng(0).random(spec.shape, np.float32)).astype(spec.dtype)


def _merged(rows: Sequence[Measurement]) -> list[Measurement]:
    """Adds up the rows of one kernel and source line, such as a model's layers. Slowest first."""
    totals: dict[tuple[str, str], list[int]] = {}
    for kernel, source, *counts in (row for row in rows if row.calls):
        so_far = totals.get((kernel, source), [0] * len(counts))
        totals[kernel, source] = [a + b for a, b in zip(so_far, counts, strict=True)]
    merged = (Measurement(*key, *counts) for key, counts in totals.items())
    return sorted(merged, key=lambda row: -row.nanoseconds)


def _table(rows: Sequence[Measurement], seconds: float) -> list[str]:
    width = max((len(row.kernel) for row in rows[:_MOST_ROWS]), default=0)

    def share(nanoseconds: float) -> str:
        return f"{nanoseconds / 1e6:10.3f} {nanoseconds / 1e9 / seconds:6.1%}"

    lines = [f"{'ms':>10} {'share':>6} {'calls':>7} {'rate':>15}  {'kernel':{width}}  source"]
    for row in rows[:_MOST_ROWS]:
        source = row.source.replace(f" {Path.cwd()}/", " ").removeprefix(f"{Path.cwd()}/")
        lines.append(
            f"{share(row.nanoseconds)} {row.calls:7} {_rate(row)}  {row.kernel:{width}}  {source}"
        )
    if rest := rows[_MOST_ROWS:]:
        lines.append(f"{share(sum(row.nanoseconds for row in rest))}  in {len(rest)} other kernels")
    outside = seconds * 1e9 - sum(row.nanoseconds for row in rows)
    return [*lines, f"{share(outside)}  outside kernels", f"{share(seconds * 1e9)}  in all"]


def _rate(row: Measurement) -> str:
    """A kernel's GFLOP/s, or its GB/s if it does at most one operation for each byte."""
    amount, unit = (
        (row.operations, "GFLOP/s") if row.operations > row.bytes else (row.bytes, "GB/s")
    )
    return f"{amount / max(row.nanoseconds, 1):7.1f} {unit:7}"
