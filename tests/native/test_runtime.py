"""A compiled program as part of a long-lived, threaded or forking process."""

import ctypes
import os
import re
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
from conversion.codegen.generate import as_loops
from conversion.codegen.options import Options
from conversion.codegen.passes import steps_for
from conversion.engines.native import artifact_for
from conversion.rewrite.passes import Step
from conversion.runtime import interrupts
from conversion.runtime.machine import host_machine, machine_for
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
import psutil, scipy.fft, zlib
scipy.fft.fft(x)  # a newer SciPy starts threads of its own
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


def output_of(script):
    program = f"import numpy as np, hlo_frontend as hf\n{script}"
    done = subprocess.run(
        [sys.executable, "-"], input=program, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def endless(p):
    return jax.lax.while_loop(lambda x: p, lambda x: x + 1, 0)


@pytest.mark.parametrize(
    "function",
    [
        endless,
        lambda p: jax.lax.while_loop(lambda x: p, lambda x: jnp.tanh(x @ x), X),
        lambda p: jax.lax.while_loop(lambda x: p, lambda x: jnp.fft.fft(x).real / 20, X),
    ],
    ids=["scalars", "tasks", "routines"],
)
def test_a_signal_stops_an_endless_loop_and_the_program_stays_usable(function):
    script = f"""
import signal
program = hf.lower(hf.parse({str(hf.export(function, True))!r})).compile()
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(3):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        program(True)
    except KeyboardInterrupt:
        print("stopped", len(program(False)))
"""
    assert output_of(script) == "stopped 1\n" * 3


def test_a_product_runs_on_a_small_stack():
    text = str(hf.export(lambda x: x @ x + x.T, np.ones((512, 512), "f4")))
    script = f"""
import threading
program = hf.lower(hf.parse({text!r})).compile()
threading.stack_size(128 << 10)
threading.Thread(target=lambda: print(program(np.ones((512, 512), "f4"))[0].mean())).start()
"""
    assert output_of(script) == "513.0\n"


def test_a_run_does_with_the_threads_and_the_memory_that_there_are():
    column = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    script = f"""
import os, psutil, resource
os.environ["HLO_FRONTEND_THREADS"] = "256"
program = hf.lower(hf.parse({str(hf.export(lambda x: x[:, None] + x, column))!r})).compile()
process = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, [process.memory_info().vms + 150_000_000] * 2)
print(program(np.ones(5000, "f4"))[0][-1, -1], process.num_threads() < 50)  # 100 MB, once
try:
    program(np.ones(10_000, "f4"))
except hf.Error as error:
    print("not enough memory" in str(error))
"""
    assert output_of(script) == "2.0 True\nTrue\n"


def test_compiling_leaves_no_memory_behind():
    script = f"""
import gc, psutil
lowered = hf.lower(hf.parse({str(hf.export(jnp.negative, X[0, :3]))!r}))
def resident_after(count):
    for _ in range(count):
        lowered.compile()
        gc.collect(0)
    gc.collect()
    return psutil.Process().memory_info().rss
before = resident_after(60)
print((resident_after(200) - before) / 200)
kept = lowered.compile()  # alive at exit, which must be quiet
"""
    assert float(output_of(script)) < 10_000


@pytest.mark.parametrize("count", [3, 150])
def test_loops_and_branches_that_carry_many_values(count):
    """With 150 of each, the entry keeps its values in memory."""

    def function(numbers, lines, turns):
        def step(i, carried):
            numbers, lines = carried
            numbers = [x * 3 + i for x in numbers[1:] + numbers[:1]]
            return numbers, jax.lax.cond(
                i % 2, lambda: lines[::-1], lambda: [x[::-1] + 1 for x in lines]
            )

        return jax.lax.fori_loop(0, turns, step, (numbers, lines)), jnp.linalg.cholesky(
            jnp.eye(3) * 4
        )

    numbers = list(np.arange(count, dtype="i4"))
    lines = list(sample(np.int32, count, 6))
    program = hf.lower(function, numbers, lines, 0).compile()
    for turns in (0, 3):
        expected = jax.jit(function)(numbers, lines, turns)
        jax.tree.map(np.testing.assert_array_equal, program(numbers, lines, turns), expected)


def test_opt_runs_and_prints_each_pass_of_code_generation():
    text = str(hf.lower(lambda x: jnp.sort(jnp.tanh(x @ x.T)).T + x, X))
    steps = Step("codegen-set-machine", {"triple": "aarch64-linux-gnu"}), *steps_for(Options())
    whole = hf.opt(text, *steps)
    for step in steps:
        text = hf.opt(text, step)
    assert "vector<4xf32>" in text and "linalg." not in text
    assert text.count("scf.for") == whole.count("scf.for")


def test_the_caller_is_asked_after_a_long_kernel_that_has_no_tasks(monkeypatch):
    x = sample(np.float32, 2_000_000)
    program = hf.lower(jax.jit(jnp.sort, donate_argnums=0), x).compile(donate=True)
    should_stop = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: 1)
    address = ctypes.cast(should_stop, ctypes.c_void_p).value
    monkeypatch.setattr(interrupts, "should_stop_address", lambda: address)
    with pytest.raises(KeyboardInterrupt):
        program(x)


def test_what_a_handler_raises_is_never_lost_between_routines():
    def function(p):
        return jax.lax.while_loop(
            lambda x: p, lambda x: jnp.linalg.eigh(x)[1], np.eye(2, dtype="f4")
        )

    script = f"""
import signal
program = hf.lower(hf.parse({str(hf.export(function, True))!r})).compile()
def expire(*_):
    program(False)  # a handler may run a program too
    raise TimeoutError
signal.signal(signal.SIGALRM, expire)
for _ in range(300):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.002)
        program(True)
    except TimeoutError:
        print(end=".")
"""
    assert output_of(script) == "." * 300


def test_a_routine_may_run_a_program_that_calls_a_routine(monkeypatch):
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %0 = linalg_ext.call "down" ins(%x : tensor<f32>) outs(%x : tensor<f32>) -> tensor<f32>
      return %0 : tensor<f32>
    }"""

    def down(inputs, outputs, options):
        outputs[0][...] = inputs[0] + program(inputs[0] - 1)[0] if inputs[0] else 0

    monkeypatch.setitem(ROUTINES, "down", down)
    program = hf.lower(hf.parse(text)).compile()
    assert program(3.0) == (6,)


def test_an_endless_loop_in_a_combiner_is_polled():
    def combine(a, b):
        return jax.lax.while_loop(lambda x: x != 0, lambda x: x - b, a + b)

    module = hf.lower(lambda x: jax.lax.reduce(x, 0.0, combine, (0,)), sample("f4", 64)).module
    assert "codegen.poll" in str(as_loops(module, host_machine(), Options()))


@pytest.mark.slow
def test_the_frame_of_a_long_dynamic_program_does_not_grow_with_it():
    type, count = "tensor<?x?xf32>", 450
    dims = f"contracting_dims = [1] x [0] : ({type}, {type}) -> {type}"
    steps = (f"%v{i + 1} = stablehlo.dot_general %v{i}, %w, {dims}\n" for i in range(count))
    head = f"func.func @main(%v0: {type}, %w: {type}) -> {type}"
    module = hf.lower(hf.parse(f"{head} {{ {''.join(steps)} return %v{count} : {type} }}")).module
    machine = machine_for("x86_64-unknown-linux-gnu", "x86-64-v3", 2)
    code = b"".join(artifact_for(module, machine, Options()).code)
    frames = re.findall(rb"\x48\x81\xec(...\0)", code, re.DOTALL)  # sub rsp, a 32-bit number
    assert max(int.from_bytes(x, "little") for x in frames) < 10_000
