"""Errors, interruptions, threads and forks leave the device working."""

import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_frontend as hf

X = np.float32([1, 2, 3])

double = jax.jit(lambda x: x * 2)


@pytest.fixture(autouse=True)
def the_device_still_works():
    yield
    np.testing.assert_array_equal(double(X), X * 2)


def interrupt(function, *, after):
    """Ctrl-C must reach the frame that calls JAX, and not as another exception."""
    timer = threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background has none
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        function()


def test_a_refusal_has_our_message():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"on the hlo device: .*acme_kernel"):
        jax.ffi.ffi_call("acme_kernel", X)(X)


def test_the_error_of_a_callback_reaches_the_caller():
    def fail(x):
        raise KeyError("no such row")

    function = jax.jit(lambda x: jax.pure_callback(fail, x, x))
    for _ in range(2):
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="no such row"):
            function(X)


def test_an_array_is_freed_while_an_exception_unwinds():
    with pytest.raises(ZeroDivisionError):
        print(double(X), 1 // 0)


def test_ctrl_c_stops_a_long_program():
    count = jax.jit(lambda n: jax.lax.while_loop(lambda x: x != n, lambda x: (x + 1) % 7, 0.0))
    assert count(3.0) == count(3.0) == 3  # the second takes jaxlib's fast path
    interrupt(lambda: count(-1.0), after=0.05)


def test_ctrl_c_stops_a_compilation():
    with hf.extend.scope():
        hf.extend.scalar_lowering("stablehlo.tan")(lambda x: threading.Event().wait(60))
        interrupt(lambda: jnp.tan(X), after=0.1)


def test_ctrl_c_at_any_moment_of_short_calls():
    def calls():
        for _ in range(100_000):
            assert np.asarray(double(jax.device_put(X)))[2] == 6

    double(X)
    for turn in range(40):
        interrupt(calls, after=0.002 + turn * 1e-4)


def test_an_exit_in_a_callback_is_an_exit():
    with pytest.raises(SystemExit, match="7"):
        jax.jit(lambda x: jax.debug.callback(lambda x: sys.exit(7), x))(X)


def test_four_threads_compile_and_run():
    def work(step):
        add = jax.jit(lambda x: jax.pure_callback(lambda: np.float32(step), x[0]) + x)
        subtract = jax.jit(lambda x: x - step, donate_argnums=0)
        x = add(add(X))
        for _ in range(200):
            x = subtract(x)
        return np.asarray(x)

    with ThreadPoolExecutor(4) as pool:
        for step, result in enumerate(pool.map(work, range(4))):
            np.testing.assert_array_equal(result, X - 198 * step)


def in_a_fork(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(60)


def doubled():
    return np.asarray(double(X)).tolist()


def newly_compiled():
    try:
        return int(jax.jit(lambda x: x + 11)(4))
    except jax.errors.JaxRuntimeError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_runs_programs_and_does_not_hang_on_a_new_one():
    assert doubled() == in_a_fork(doubled) == [2, 4, 6]
    if jax.__version_info__ >= (0, 12, 2):
        assert in_a_fork(newly_compiled) == 15
    else:
        assert "a fork cannot compile" in in_a_fork(newly_compiled)
