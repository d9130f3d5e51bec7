"""How fast whole processes convert, against the C++ tools."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from measure import Row, cpu_time, in_turns, iree, ours, speed_row, usage
from workloads import deep_transformer

IREE_PASSES = "--iree-stablehlo-input-transformation-pipeline", "--linalg-fuse-elementwise-ops"
CAPPED = "prlimit", f"--as={6 << 30}", "--cpu=120"  # a peer that runs away counts as crashing
PEERS = Path(__file__).with_name("peers.py")


def saved(folder, name, function, args):
    """The module as `jax.jit(f).lower(...).as_text()` gives it."""
    path = folder / f"{name}.mlir"
    path.write_text(jax.jit(function).lower(*args).as_text())
    return path


def transformer(folder, layers):
    return saved(folder, f"transformer_{layers}", *deep_transformer(layers))


def large_module(folder):
    path = transformer(folder, 37)
    own, iree_opt, jaxlib = in_turns(
        lambda: cpu_time(*ours("lower", path)),
        lambda: cpu_time(iree("iree-opt"), *IREE_PASSES, path),
        lambda: cpu_time(sys.executable, PEERS, "legalize", path),
    )
    yield speed_row("`lower`, 17,000 ops", "`iree-opt`", own, iree_opt, 3.5)
    yield speed_row("The same", "jaxlib's linalg pass", own, jaxlib, 1.5)


def small_module(folder):
    x = np.ones((8, 8), np.float32)
    path = saved(folder, "small", lambda x: jax.numpy.tanh(x @ x + 1).sum(0) * 2, [x])
    own, imports = in_turns(
        lambda: cpu_time(*ours("lower", path)),
        lambda: cpu_time(sys.executable, "-c", "import attrs, lark, numpy"),
        rounds=21,
    )
    figure = f"{own / imports:.2f} ({own * 1e3:.0f} ms, {imports * 1e3:.0f} ms)"
    against = "`import attrs, lark, numpy`"
    yield Row("`lower`, ten ops", against, figure, "at most 1.3", own / imports <= 1.3)


def many_modules(folder, modules):
    """Both sides get the files that do not crash the peer."""
    joined, inputs, output = folder / "joined.mlir", folder / "inputs", folder / "converted"
    peer = iree("iree-opt"), *IREE_PASSES, "--split-input-file", joined

    def survivors(texts):
        joined.write_text("\n// -----\n".join(texts))
        if subprocess.run([*CAPPED, *peer], capture_output=True, check=False).returncode >= 0:
            return texts
        half = len(texts) // 2
        return survivors(texts[:half]) + survivors(texts[half:]) if half else []

    texts = [path.read_text() for path in sorted(modules.rglob("*.mlir"))]
    texts = survivors(
        [x for at in range(0, len(texts), 32) for x in survivors(texts[at : at + 32])]
    )
    inputs.mkdir()
    for number, text in enumerate(texts):
        (inputs / f"{number}.mlir").write_text(text)

    def batch():
        shutil.rmtree(output, ignore_errors=True)
        return cpu_time(*ours("batch", inputs, "-o", output, "--jobs", "1"))

    own, theirs = in_turns(batch, lambda: cpu_time(*peer, may_fail=True), rounds=3)
    yield speed_row(
        f"`batch --jobs 1`, {len(texts):,} files", "`iree-opt --split-input-file`", own, theirs, 2
    )


def growth(folder):
    def per_op(layers):
        path = transformer(folder, layers)
        runs = [usage(*ours("lower", path)) for _ in range(3)]
        ops = path.read_text().count(" = ")
        peak = min(run.ru_maxrss for run in runs) * 1024
        return min(run.ru_utime + run.ru_stime for run in runs) / ops, peak / ops, peak

    small, large = per_op(20), per_op(190)
    time, memory = large[0] / small[0], large[1] / small[1]
    figure = f"time {time:.2f}, memory {memory:.2f}; {large[2] / 1e6:.0f} MB"
    is_met = max(time, memory) <= 1.2 and large[2] < 1e9
    yield Row("Cost per op, 190 layers", "20 layers", figure, "at most 1.2; 1 GB", is_met)


def rows(modules=None):
    for package in ("typeconv", "conversion", "hlo_frontend"):  # as installing a wheel does
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from large_module(folder)
        if modules:
            yield from many_modules(folder, modules)
        yield from small_module(folder)
        yield from growth(folder)


if __name__ == "__main__":
    for row in rows(*map(Path, sys.argv[1:])):
        print(row, flush=True)
