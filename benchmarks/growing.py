"""How the expanded sort and FFT grow with their length, once stock MLIR has compiled them."""

import math
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from measure import wall_time

import hlo_frontend as hf

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))
from call_llvm import call, compile_main  # noqa: E402

SERIES = {
    "sort": (jnp.sort, np.float32, (10_000, 100_000, 1_000_000)),
    "FFT": (jnp.fft.fft, np.complex64, (10_000, 100_000, 1_000_000)),
    "FFT, prime length": (jnp.fft.fft, np.complex64, (10_007, 100_003, 1_000_003)),
}


def through(tool, text, *flags):
    path = shutil.which(f"{tool}-22") or tool
    return subprocess.check_output([path, *flags], input=text, text=True)


def seconds(function, x):
    lowered = hf.lower(function, x, target="upstream")
    pipeline = (EXAMPLES / "to_llvm.txt").read_text().replace("\n", "")
    dialect = through("mlir-opt", str(lowered), f"--pass-pipeline={pipeline}")
    main = compile_main(through("mlir-translate", dialect, "--mlir-to-llvmir"))
    run = partial(call, main, [x], lowered.module.symbols()["main"].type.results)
    expected = function(x)
    assert np.abs(next(run()) - expected).max() <= 1e-5 * np.abs(expected).max()
    return min(wall_time(lambda: next(run())) for _ in range(3))


def measure_all():
    print("| ns for each n log2 n | n = 10^4 | 10^5 | 10^6 |\n| --- | ---: | ---: | ---: |")
    rng = np.random.default_rng(0)
    for name, (function, dtype, lengths) in SERIES.items():
        times = (seconds(function, rng.standard_normal(n).astype(dtype)) for n in lengths)
        costs = (1e9 * time / (n * math.log2(n)) for time, n in zip(times, lengths, strict=True))
        print(f"| {name} | {' | '.join(f'{cost:.1f}' for cost in costs)} |", flush=True)


if __name__ == "__main__":
    measure_all()
