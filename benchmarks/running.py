"""How fast, and in how much memory, the engines run the workloads, against `jax.jit`."""

import sys
from typing import NamedTuple

import jax
from measure import Row, in_turns, scratch_row, speed_up_rows, steady_time, wall_time
from workloads import WORKLOADS

import hlo_frontend as hf
from conversion.codegen.options import Options
from conversion.engines.native import native_executable


class Run(NamedTuple):
    native: float
    jax: float
    numpy: float
    scratch: int
    xla_scratch: int


def measure(name):
    function, args = WORKLOADS[name]()
    hf.testing.assert_matches_jax(function, *args, rtol=1e-3, atol=1e-3)
    lowered, on_device = hf.lower(function, *args), jax.device_put(args)
    native, reference, jitted = lowered.compile(), lowered.compile("numpy"), jax.jit(function)
    times = in_turns(
        lambda: steady_time(lambda: native(*args)),
        lambda: steady_time(lambda: jax.block_until_ready(jitted(*on_device))),
    )
    numpy_time = min(wall_time(lambda: reference(*args)) for _ in range(2))
    bare = native_executable(lowered.module, Options())
    bare(*jax.tree.leaves(args))
    xla_scratch = jitted.lower(*args).compile().memory_analysis().temp_size_in_bytes
    return Run(*times, numpy_time, bare.peak_bytes, xla_scratch)


def measure_all(names=WORKLOADS):
    print("| Workload | Native ms | JAX ms | Speed-up | numpy / JAX | Scratch MB | XLA's MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    runs = {}
    for name in names:
        run = runs[name] = measure(name)
        print(
            f"| {name} | {run.native * 1e3:.2f} | {run.jax * 1e3:.2f} | {run.jax / run.native:.2f} "
            f"| {run.numpy / run.jax:.0f} | {run.scratch / 1e6:.1f} "
            f"| {run.xla_scratch / 1e6:.1f} |",
            flush=True,
        )
    return runs


def rows(runs):
    slowdown = max(run.numpy / run.jax for run in runs.values())
    return [
        *speed_up_rows("Small programs", runs.values(), 1.2, 0.9),
        scratch_row("Their scratch memory, worst", runs.values()),
        Row(
            "Their time on `numpy`, worst",
            "`jax.jit`",
            f"{slowdown:.0f}",
            "at most 100",
            slowdown <= 100,
        ),
    ]


if __name__ == "__main__":
    print(*rows(measure_all(sys.argv[1:] or WORKLOADS)), sep="\n")
