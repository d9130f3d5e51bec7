"""Compiles and runs our output with stock MLIR and with IREE, always in child processes."""

import subprocess

import jax
import numpy as np
from oracles import package, tool

import hlo_frontend as hf
from conversion.engines.iree import FLAGS
from hlo_frontend.checking.compare import RTOL, is_inexact, precision_of, widest

IREE_FLAGS = FLAGS


def run(*command, stdin="", folder=None):
    done = subprocess.run(
        command, input=stdin, cwd=folder, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


def with_stock_mlir(source, inputs):
    tool("mlir-opt"), tool("mlir-translate")
    return jax.tree.leaves(hf.lower(source, target="upstream").compile("mlir")(*inputs))


def with_iree(source, inputs):
    package("iree.runtime"), package("iree.compiler")
    return jax.tree.leaves(hf.lower(source, target="iree").compile("iree")(*inputs))


def assert_runs(through, function, args, shapes=None, rtol=None, atol=None):
    specs = args if shapes is None else jax.export.symbolic_args_specs(args, shapes)
    expected = [np.asarray(x) for x in jax.tree.leaves(jax.jit(function)(*args))]
    inputs = [np.asarray(x) for x in jax.tree.leaves(jax.device_put(args))]
    results = through(hf.export(function, *specs), inputs)
    for ours, theirs in zip(results, expected, strict=True):
        assert_close(ours, theirs, rtol, atol)


def assert_close(ours, theirs, rtol, atol):
    if not is_inexact(theirs.dtype):
        return np.testing.assert_array_equal(ours, theirs, strict=True)
    default = RTOL.get(precision_of(theirs), 0)
    bounds = (default if bound is None else bound for bound in (rtol, atol))
    return np.testing.assert_allclose(widest(ours), widest(theirs), *bounds, strict=True)
