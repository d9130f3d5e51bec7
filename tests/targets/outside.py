"""Compiles and runs our output with stock MLIR and with IREE, always in child processes."""

import re
import subprocess
import sys

import jax
import numpy as np
from commands import ROOT
from oracles import mlir_opt, tool

import hlo_frontend as hf
from hlo_frontend.checking.compare import RTOL, is_inexact, precision_of, widest

TO_LLVM = "--pass-pipeline=" + (ROOT / "examples" / "to_llvm.txt").read_text().replace("\n", "")
IREE_FLAGS = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-link-embedded=false",
    "--iree-input-demote-f64-to-f32=false",
)


def run(*command, stdin="", folder=None):
    done = subprocess.run(
        command, input=stdin, cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


def to_llvm(text):
    return run(tool("mlir-translate"), "--mlir-to-llvmir", stdin=mlir_opt(text, TO_LLVM))


def with_stock_mlir(source, inputs, like, folder):
    text = str(hf.lower(source, target="upstream"))
    (folder / "module.mlir").write_text(text)
    (folder / "code.ll").write_text(to_llvm(text))
    names = [f"{i}.npy" for i in range(len(inputs))]
    for name, array in zip(names, inputs, strict=True):
        np.save(folder / name, array.view(f"V{array.itemsize}"))
    script = ROOT / "examples" / "call_llvm.py"
    run(sys.executable, script, "module.mlir", "code.ll", "out.npz", *names, folder=folder)
    return [x.view(f"V{x.itemsize}") for x in np.load(folder / "out.npz").values()]


def iree_type(array):
    names = {"bool": "i1", "bfloat16": "bf16", "complex64": "cf64", "complex128": "cf128"}
    element = names.get(array.dtype.name) or re.sub(r"nt|loat", "", array.dtype.name)
    return "x".join([*map(str, array.shape), element])


def with_iree(source, inputs, like, folder):
    text = str(hf.lower(source, target="iree"))
    run(tool("iree-compile"), "-", *IREE_FLAGS, "-o", "code.vmfb", stdin=text, folder=folder)
    flags = [f"--output=@out{i}.bin" for i in range(len(like))]
    for i, array in enumerate(inputs):
        (folder / f"in{i}.bin").write_bytes(array.tobytes())
        flags.append(f"--input={iree_type(array)}=@in{i}.bin")
    run(tool("iree-run-module"), "--module=code.vmfb", "--function=main", *flags, folder=folder)
    return [
        np.fromfile(folder / f"out{i}.bin", x.dtype).reshape(x.shape) for i, x in enumerate(like)
    ]


def assert_runs(through, function, args, folder, shapes=None, rtol=None, atol=None):
    specs = args if shapes is None else jax.export.symbolic_args_specs(args, shapes)
    expected = [np.asarray(x) for x in jax.tree.leaves(jax.jit(function)(*args))]
    inputs = [np.asarray(x) for x in jax.tree.leaves(jax.device_put(args))]
    results = through(hf.export(function, *specs), inputs, expected, folder)
    for ours, theirs in zip(results, expected, strict=True):
        assert_close(ours.view(theirs.dtype), theirs, rtol, atol)


def assert_close(ours, theirs, rtol, atol):
    if not is_inexact(theirs.dtype):
        return np.testing.assert_array_equal(ours, theirs, strict=True)
    default = RTOL.get(precision_of(theirs), 0)
    bounds = (default if bound is None else bound for bound in (rtol, atol))
    return np.testing.assert_allclose(widest(ours), widest(theirs), *bounds, strict=True)
