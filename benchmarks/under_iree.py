"""How fast IREE runs our `iree` target, against its own import of the same StableHLO."""

import statistics
import subprocess
import sys
import time

import jax
import models
import numpy as np
import workloads
from compiling import IREE_FLAGS
from iree import runtime
from measure import in_turns, iree

import hlo_frontend as hf

PROGRAMS = {"models": models.WORKLOADS, "workloads": workloads.WORKLOADS}


def timer(text, inputs):
    """A measure of one run's CPU time on one thread, or None if IREE refuses the module."""
    flags = *IREE_FLAGS, "--iree-llvmcpu-link-embedded=false", "--iree-opt-level=O2"
    done = subprocess.run(
        [iree("iree-compile"), "-", *flags], input=text.encode(), capture_output=True
    )
    if done.returncode:
        return None
    config = runtime.Config("local-sync")
    module = runtime.load_vm_module(
        runtime.VmModule.copy_buffer(config.vm_instance, done.stdout), config
    )
    on_device = [runtime.asdevicearray(config.device, x) for x in inputs]

    def seconds():
        start = time.thread_time()
        module.main(*on_device)
        return time.thread_time() - start

    return seconds


def speed_up(function, args):
    exported, leaves = jax.export.export(jax.jit(function))(*args), jax.tree.leaves(args)
    kept = (np.asarray(leaves[i]) for i in exported.module_kept_var_idx)
    inputs = [x.view(f"i{x.itemsize}") if x.dtype.kind == "u" else x for x in kept]
    if (theirs := timer(text := exported.mlir_module(), inputs)) is None:
        return None
    ours = timer(str(hf.lower(hf.parse(text), target="iree")), inputs)
    their_time, our_time = in_turns(theirs, ours, rounds=3)
    return their_time / our_time


def main(groups):
    print(
        "| Programs | That IREE imports | Geometric mean | Median | Worst |\n| --- |"
        + " ---: |" * 4
    )
    for group in groups or PROGRAMS:
        found = [speed_up(*build()) for build in PROGRAMS[group].values()]
        ratios = list(filter(None, found))
        figures = (f"{f(ratios):.2f}x" for f in (statistics.geometric_mean, statistics.median, min))
        print(f"| {group} | {len(ratios)} of {len(found)} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
