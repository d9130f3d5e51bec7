"""Published models and dense algebra at full size: the native engine against `jax.jit`."""

import sys
import time
from typing import NamedTuple

import jax
import numpy as np
from measure import Row, in_turns, scratch_row, speed_up_rows, steady_time
from models import WORKLOADS

import hlo_frontend as hf
from conversion.codegen.options import Options
from conversion.codegen.profiling import COUNTERS, measurements
from conversion.engines.native import native_executable

DECODING = "gpt2_decode", "llama_decode_bf16", "llama_decode_int8"


class Run(NamedTuple):
    native: float
    jax: float
    compiling: float
    xla_compiling: float
    scratch: int
    xla_scratch: int
    arithmetic: float  # its rate, as a share of sgemm's
    memory: float  # the rate at which it reads its arguments, as a share of sgemv's


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def limits():
    """Measures of the seconds that OpenBLAS takes for one operation, and to read one byte."""
    square, tall = np.ones((1536, 1536), np.float32), np.ones((32768, 4096), np.float32)
    return (
        lambda: steady_time(lambda: square @ square) / (2 * len(square) ** 3),
        lambda: steady_time(lambda: tall @ tall[0]) / tall.nbytes,
    )


def measure(name, per_operation, per_byte):
    function, args = WORKLOADS[name]()
    staged, on_device, leaves = (
        jax.jit(function).lower(*args),
        jax.device_put(args),
        jax.tree.leaves(args),
    )
    theirs, xla_compiling = timed(staged.compile)
    ours, compiling = timed(lambda: hf.lower(staged).compile())
    for a, b in zip(*map(jax.tree.leaves, (ours(*args), theirs(*on_device))), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3, err_msg=name)
    native, xla, operation, byte = in_turns(
        lambda: steady_time(lambda: ours(*args)),
        lambda: steady_time(lambda: jax.block_until_ready(theirs(*on_device))),
        per_operation,
        per_byte,
        rounds=3,
    )
    profiled = native_executable(hf.lower(staged).module, Options(profile=True))
    profiled(*leaves)
    counted = measurements(profiled.artifact.measured, profiled.globals[COUNTERS])
    arithmetic = sum(x.operations for x in counted) * operation / native
    memory = sum(x.nbytes for x in leaves) * byte / native
    scratch = profiled.peak_bytes, theirs.memory_analysis().temp_size_in_bytes
    return Run(native, xla, compiling, xla_compiling, *scratch, arithmetic, memory)


def measure_all(names=WORKLOADS):
    titles = (
        "Native ms, JAX ms, Speed-up, Share of the limit, Compile s, XLA's s, Scratch MB, XLA's MB"
    )
    print(f"| Program | {titles.replace(',', ' |')} |\n| --- |{' ---: |' * 8}")
    runs, measures = {}, limits()
    for name in names:
        run = runs[name] = measure(name, *measures)
        share, limit = max((run.arithmetic, "sgemm"), (run.memory, "sgemv"))
        print(
            f"| {name} | {run.native * 1e3:.1f} | {run.jax * 1e3:.1f} | {run.jax / run.native:.2f} "
            f"| {share:.0%} of {limit} | {run.compiling:.2f} | {run.xla_compiling:.2f} "
            f"| {run.scratch / 1e6:.1f} | {run.xla_scratch / 1e6:.1f} |",
            flush=True,
        )
    return runs


def rows(runs):
    ours, theirs = map(
        sum, zip(*((x.compiling, x.xla_compiling) for x in runs.values()), strict=True)
    )
    reading = min((runs[name].memory for name in DECODING if name in runs), default=np.nan)
    compiling = f"{ours / theirs:.2f} ({ours:.1f} s, {theirs:.1f} s)"
    return [
        *speed_up_rows("Full size", runs.values(), 2, 0.85),
        Row("Compile time, in all", "XLA", compiling, "at most 1", ours <= theirs),
        Row("Reading weights to decode, worst", "sgemv", f"{reading:.0%}", "70%", reading >= 0.7),
        scratch_row("Scratch memory, worst", runs.values()),
    ]


if __name__ == "__main__":
    print(*rows(measure_all(sys.argv[1:] or WORKLOADS)), sep="\n")
