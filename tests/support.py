"""Helpers that several test files share."""

from io import StringIO

import jax
import numpy as np
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser, pattern_for_opts

import hlo_frontend as hf
from conversion.dialects.func import Func
from conversion.engines.program import Program
from conversion.rewrite.passes import PassManager


def sample(dtype, *shape, seed=0):
    """Seeded values of mixed sign that fit `dtype`."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.standard_normal(shape) + 1j * rng.standard_normal(shape), dtype)
    if "float" in dtype.name:
        return np.asarray(2 * rng.standard_normal(shape)).astype(dtype)
    return np.asarray(
        rng.integers(0, 2, shape) if dtype.kind == "b" else rng.integers(-9, 10, shape)
    ).astype(dtype)


def run_text(text, *args, engine="numpy", target="linalg-ext"):
    return hf.lower(hf.parse(text), target=target).compile(engine)(*args)


def after(text, *steps):
    """The module that some passes make of a text, verified after each."""
    module = hf.parse(text)
    PassManager(steps, verify_each=True).run(module)
    return module


def evaluate(module, *args, engine="numpy"):
    """Runs the last function of a module that holds no HLO."""
    function = [op for op in module.body if isinstance(op, Func)][-1]
    return Program(module, function, engine)(*args)


def assert_matches_symbolically(function, shapes, *cases, **options):
    """Exports once, for `shapes` such as ("n, 3", "n"), and checks each tuple of arguments."""
    specs = jax.export.symbolic_args_specs(cases[0], shapes)
    exported = jax.export.export(jax.jit(function))(*specs)
    for args in cases:
        hf.testing.assert_matches_jax(exported, *args, **options)


def filecheck(text, checks):
    """Matches a text against `CHECK:` lines, as LLVM's FileCheck does."""
    options = parse_argv_options(["filecheck", "checks"])
    parser = Parser(options, StringIO(checks), *pattern_for_opts(options))
    assert Matcher(options, FInput("output", str(text)), parser).run() == 0, str(text)


def tensor(array):
    """The MLIR type of an array."""
    name = array.dtype.name
    named = {"bool": "i1", "complex64": "complex<f32>", "complex128": "complex<f64>"}
    element = named.get(name) or name.replace("float", "f").replace("int", "i")
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


def one_op(name, args, results, attributes="", region=""):
    """A module that applies one op, in the generic form. `args` are arrays, `results` types."""
    results = [results] if isinstance(results, str) else results
    names, types = [f"%a{i}" for i in range(len(args))], list(map(tensor, args))
    listed = ", ".join(results)
    return f"""
    func.func @main({", ".join(map("{}: {}".format, names, types))}) -> ({listed}) {{
      %r:{len(results)} = "{name}"({", ".join(names)}) {region and f"({region})"} {{{attributes}}}
        : ({", ".join(types)}) -> ({listed})
      return {", ".join(f"%r#{i}" for i in range(len(results)))} : {listed}
    }}"""


def assert_text_matches(text, *args, **options):
    """Against XLA, which reads the module as we print it."""
    hf.testing.assert_matches_jax(hf.parse(text), *args, **options)


LAPACK_CALL = """func.func @main(%a: tensor<2x2xf32>) -> tensor<2xf32> {
  %v = tensor.empty() : tensor<2x2xf32>
  %w = tensor.empty() : tensor<2xf32>
  %info = tensor.empty() : tensor<i32>
  %r:3 = linalg_ext.call "lapack.syevd" with {mode = "86", uplo = "76"} ins(%a : tensor<2x2xf32>)
    outs(%v, %w, %info : tensor<2x2xf32>, tensor<2xf32>, tensor<i32>)
    -> (tensor<2x2xf32>, tensor<2xf32>, tensor<i32>)
  return %r#1 : tensor<2xf32>
}"""
"""`eigvalsh`, as saved IR may have it."""
