"""Compiles the `WORKLOADS` of some files for IREE's GPU targets, which needs no GPU.

It fails where IREE compiles its own import of a program, but not our output.
"""

import runpy
import subprocess
import sys

import jax
from iree.compiler.tools.binaries import find_tool

import hlo_frontend as hf

TARGETS = {
    "cuda": ("--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"),
    "vulkan": ("--iree-hal-target-device=vulkan",),
}


def compiles(text, flags):
    command = find_tool("iree-compile"), "-", *flags
    return not subprocess.run(command, input=text.encode(), capture_output=True).returncode


behind = 0
for path in sys.argv[1:]:
    for name, build in runpy.run_path(path)["WORKLOADS"].items():
        function, args = build()
        theirs = jax.export.export(jax.jit(function))(*args).mlir_module()
        ours = str(hf.lower(hf.parse(theirs), target="iree"))
        for target, flags in TARGETS.items():
            outcome = "compiles"
            if not compiles(ours, flags):
                behind += (is_behind := compiles(theirs, flags))
                outcome = "only IREE's import compiles" if is_behind else "neither compiles"
            print(f"{name}, {target}: {outcome}", flush=True)
sys.exit(bool(behind))
