"""Calls back into Python: on our engines, for other targets, and in saved modules."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import in_process
from jax import lax
from jax.experimental import io_callback
from oracles import mlir_opt

import hlo_frontend as hf

X = np.float32([1, 2, 3])


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def noisy(x):
    jax.debug.print("x is {}", x, ordered=True)
    jax.debug.print("its sum is {}", x.sum())
    return x * 2


def doubling(x):
    return jax.pure_callback(lambda x: np.asarray(x) * 2, like(x), x) + 1


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
def test_they_run_in_order_in_loops_and_branches(engine, target):
    seen = []

    def note(label):
        return lambda i: io_callback(lambda i: seen.append((label, int(i))), None, i, ordered=True)

    def function(x):
        def turn(i, x):
            lax.cond(i % 2 == 0, note("even"), note("odd"), i)
            return doubling(x)

        return lax.fori_loop(0, 3, turn, x)

    assert hf.lower(function, X, target=target).compile(engine)(X).tolist() == [15, 23, 31]
    assert seen == [("even", 0), ("odd", 1), ("even", 2)]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.bool_, jnp.bfloat16, np.complex64])
def test_arguments_and_results_keep_their_types(engine, dtype):
    x, kept = np.array([[200, 0], [1, 7]]).astype(dtype), []

    def keep(x):
        kept.append(x)
        return x

    program = hf.lower(lambda x: io_callback(keep, like(x), x.T), x).compile(engine)
    np.testing.assert_array_equal(program(x), x.T, strict=True)
    program(np.zeros_like(x))
    np.testing.assert_array_equal(kept[0], x.T, strict=True)


def test_an_exception_reaches_the_caller_and_the_program_stays_usable(engine):
    def refuse(x):
        raise KeyError("negative")

    def function(x):
        return lax.cond(x[0] < 0, lambda: jax.pure_callback(refuse, like(x), x), lambda: x + 1)

    program = hf.lower(function, X).compile(engine)
    with pytest.raises(KeyError, match="negative"):
        program(-X)
    assert program(X).tolist() == [2, 3, 4]


def test_equal_programs_call_their_own_functions(tmp_path, monkeypatch):
    monkeypatch.setenv("HLO_FRONTEND_CACHE", str(tmp_path))

    def adding(n):
        return hf.lower(lambda x: jax.pure_callback(lambda x: x + n, like(x), x), X).compile()

    assert [program(X)[0] for program in (adding(1), adding(5))] == [2, 6]


def test_a_check_runs_them_on_both_sides(capsys):
    assert hf.check(lambda x: doubling(noisy(x)), X).ok
    assert capsys.readouterr().out.count("x is [1. 2. 3.]") == 2


def test_the_referee_and_random_inputs_run_them_too():
    def function(x):
        y = doubling(x)
        return (y - y.mean(0)).sum(0)

    report = hf.check(function, jax.ShapeDtypeStruct((300, 8), "f"))
    assert report.ok and "the referee passes" in str(report)


@pytest.mark.oracle
def test_stock_mlir_takes_them_as_calls_of_declared_functions():
    text = str(hf.lower(lambda x: doubling(noisy(x)), X, target="upstream"))
    assert text.count("func.func private @python.callback_") == 3
    bufferized = mlir_opt(text, "--canonicalize", "--one-shot-bufferize")
    assert bufferized.count("call @python.callback_") == 3


def test_a_saved_module_is_refused_by_name_and_line():
    saved = hf.parse(jax.jit(noisy).lower(X).as_text(debug_info=True))
    for module in (saved, hf.export(noisy, X)):
        with pytest.raises(hf.Error, match=r"(?s)python_cpu_callback.*drop-callb.*test_callbacks"):
            hf.lower(module)


def test_those_without_results_can_be_dropped(tmp_path, capsys):
    (path := tmp_path / "noisy.mlir").write_text(jax.jit(noisy).lower(X).as_text())
    assert hf.lower(path, drop_callbacks=True).compile("numpy")(X)[0].tolist() == [2, 4, 6]
    for command in ("lower", "check"):
        assert in_process(capsys, command, path, "--drop-callbacks").status == 0
    with pytest.raises(hf.Error, match="lower the JAX function itself"):
        hf.lower(hf.export(doubling, X), drop_callbacks=True)


def test_a_library_for_c_refuses_them(tmp_path):
    with pytest.raises(hf.Error, match=r"python\.callback_0"):
        hf.lower(doubling, X).compile_to(tmp_path / "model.o")


def test_pickling_is_refused_with_a_reason():
    lowered = hf.lower(doubling, X)
    for holder in (lowered, lowered.compile("numpy")):
        with pytest.raises(hf.Error, match="calls back into Python cannot be pickled"):
            pickle.dumps(holder)


@pytest.mark.parametrize("function", [noisy, doubling])
def test_symbolic_shapes_are_refused_with_a_reason(function):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "f")
    with pytest.raises(hf.Error, match="symbolic shapes: it calls back into Python"):
        hf.lower(function, rows)
