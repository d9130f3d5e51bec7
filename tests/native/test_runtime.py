"""A compiled program as part of a long-lived, threaded or forking process."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from support import run_text, sample

import hlo_frontend as hf
from conversion.runtime.routines import ROUTINES

X = sample(np.float32, 300, 300)


def busy(x):
    """It uses the pool, the arena, the heap and a call to the host."""
    return jnp.sort(jnp.tanh(x @ x.T), 0) + jnp.fft.fft(x).real


def test_calls_from_several_threads_do_not_mix():
    program, inputs = hf.lower(busy, X).compile(), [X / scale for scale in range(1, 9)]
    expected = [program(x) for x in inputs]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(program, inputs * 5)), expected * 5)


def in_new_process(script, **environment):
    """Without JAX, which must not be forked."""
    prelude = "import sys, numpy as np, hlo_frontend as hf\n"
    prelude += "program = hf.lower(hf.parse(sys.stdin.read())).compile()\n"
    prelude += "x = np.random.default_rng(0).standard_normal((300, 300), np.float32)\n"
    return subprocess.run(
        [sys.executable, "-W", "ignore", "-c", prelude + script],
        input=str(hf.export(busy, X)),
        env=os.environ | environment,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_a_forked_child_runs_it_too():
    script = """
import os
before = program(x)
if (child := os.fork()) == 0:
    os._exit(7 if np.array_equal(program(x), before) else 1)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), np.array_equal(program(x), before))
"""
    done = in_new_process(script, HLO_FRONTEND_THREADS="3")
    assert (done.returncode, done.stdout) == (0, "7 True\n"), done.stderr


def test_the_result_does_not_depend_on_the_threads():
    script = """
import psutil, zlib
before = psutil.Process().num_threads()
print(zlib.crc32(program(x)[0]), 1 + psutil.Process().num_threads() - before)
"""
    one, five = (in_new_process(script, HLO_FRONTEND_THREADS=n).stdout.split() for n in "15")
    assert (one[1], five[1]) == ("1", "5")
    assert one[0] == five[0]
    assert "must be from 1 to" in in_new_process(script, HLO_FRONTEND_THREADS="0").stderr


def test_memory_does_not_grow_with_calls_that_succeed_or_fail():
    text = """
    func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
      %0 = stablehlo.reverse %x, dims = [0] : tensor<?xf32>
      %1 = stablehlo.concatenate %0, %0, dim = 0 : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      %2 = stablehlo.add %1, %y : tensor<?xf32>
      return %2 : tensor<?xf32>
    }
    """
    program, x = hf.lower(hf.parse(text)).compile(), np.ones(8192, np.float32)

    def resident_after(calls):
        for _ in range(calls):
            assert program(x[:4096], x)[0][0] == 2
            with pytest.raises(hf.Error, match="needs operands of one shape"):
                program(x, x)
        return psutil.Process().memory_info().rss

    before = resident_after(100)
    assert resident_after(5000) - before < 20e6  # one leaked buffer a call would be 160 MB


@pytest.mark.parametrize(("size", "message"), [(-1, "output shape"), (2**62, "not enough memory")])
def test_an_impossible_size_is_an_error(size, message):
    text = """
    func.func @main(%n: tensor<1xi64>) -> tensor<?xf32> {
      %0 = stablehlo.dynamic_iota %n, dim = 0 : (tensor<1xi64>) -> tensor<?xf32>
      return %0 : tensor<?xf32>
    }
    """
    with pytest.raises(hf.Error, match=message):
        run_text(text, np.array([size]), engine="native")


def test_a_failed_shape_assertion_shows_the_shapes(engine):
    specs = jax.export.symbolic_args_specs([X[0], X[0]], "n")
    program = hf.lower(jnp.add, *specs).compile(engine)
    with pytest.raises(hf.Error, match=r"(?s)polymorphic shapes.*\(3,\), \(4,\)"):
        program(X[0, :3], X[0, :4])


def test_an_exception_in_a_routine_reaches_the_caller(monkeypatch):
    def flaky(inputs, outputs, options):
        outputs[0][...] = 1 / int(inputs[0][0])

    monkeypatch.setitem(ROUTINES, "flaky", flaky)
    text = """
    func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = linalg_ext.call "flaky" ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }
    """
    program = hf.lower(hf.parse(text)).compile()
    with pytest.raises(ZeroDivisionError):
        program([0.0, 0.0])
    assert program([4.0, 0.0])[0].tolist() == [0.25, 0.25]
