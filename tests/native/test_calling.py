"""Donated arguments, pickling, JAX's arrays and tracers, and the profile."""

import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import in_process
from jax import lax
from support import sample

import hlo_frontend as hf
from conversion.runtime import jit
from hlo_frontend import extend

DONATING = {
    "a row": (lambda c, x: c.at[1].set(x[0]), True),
    "elementwise": (lambda c, x: c * 2 + x, True),
    "a loop": (lambda c, x: lax.fori_loop(0, 3, lambda i, c: c.at[i].add(x[i]), c), True),
    "a branch": (lambda c, x: lax.cond(x[0, 0] > 0, lambda: c.at[0].set(1), lambda: c), True),
    "itself twice": (lambda c, x: (c, c, c.reshape(-1)), True),
    "old and new": (lambda c, x: (c.at[0].set(7), c[:2], c.sum()), False),
    "a transpose": (lambda c, x: c.T + c, False),
    "a product": (lambda c, x: c @ c + x, False),
}


@pytest.mark.parametrize("name", DONATING)
@pytest.mark.filterwarnings("ignore:Some donated buffers")
def test_a_donated_argument_may_be_overwritten_and_no_other(name):
    function, must_be_in_place = DONATING[name]
    cache, x = (sample(np.int32, 8, 8, seed=seed) for seed in (1, 2))
    expected, before = jax.jit(function)(cache, x), (cache.copy(), x.copy())
    lowered = hf.lower(jax.jit(function, donate_argnums=0, keep_unused=True), cache, x)
    jax.tree.map(np.testing.assert_array_equal, lowered.compile()(cache, x), expected)
    np.testing.assert_array_equal((cache, x), before)
    results = lowered.compile(donate=True)(cache, x)
    jax.tree.map(np.testing.assert_array_equal, results, expected)
    np.testing.assert_array_equal(x, before[1])
    sharing = sum(np.shares_memory(result, cache) for result in jax.tree.leaves(results))
    assert must_be_in_place <= sharing <= 1


def test_a_donated_array_is_copied_if_it_is_read_only_or_given_twice():
    step, x = jax.jit(lambda c, x: c + x[::-1], donate_argnums=0), np.arange(6, dtype="i4")
    program = hf.lower(step, x, x).compile(donate=True)
    on_device = jnp.asarray(x)
    assert program(x, x).tolist() == program(on_device, x).tolist() == [5] * 6
    assert x.tolist() == on_device.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_donated_argument_of_dynamic_size():
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2"), np.uint8)
    step, cache = jax.jit(lambda c: c.at[0].set(200), donate_argnums=0), np.zeros((3, 2), "u1")
    result = hf.lower(step, rows).compile(donate=True)(cache)
    assert np.shares_memory(result, cache) and result[:, 0].tolist() == [200, 0, 0]


@pytest.mark.parametrize("donate", [False, True])
def test_the_upstream_target_marks_donated_arguments_when_asked(donate):
    x = np.ones(3, "f4")
    text = str(hf.lower(jax.jit(jnp.add, donate_argnums=1), x, x, target="upstream", donate=donate))
    assert re.findall(r"writable = (\w+)", text) == ["false", str(donate).lower()]


def test_a_program_can_be_pickled(engine):
    weights, x = sample(np.float32, 5, 5), sample(np.float32, 5)

    def function(inputs):
        return {"y": jnp.fft.fft(inputs["x"] @ weights)}

    program = pickle.loads(pickle.dumps(hf.lower(function, {"x": x}).compile(engine)))
    np.testing.assert_allclose(program({"x": x})["y"], function({"x": x})["y"], rtol=1e-5)


def test_a_program_inside_jit_vmap_and_scan(engine):
    x = np.arange(4, dtype="f4")
    program = hf.lower(lambda x, by: {"sums": jnp.cumsum(x) * by}, x, 1.0).compile(engine)
    assert jax.jit(lambda x: program(x, 2.0)["sums"] + 1)(x).tolist() == [1, 3, 7, 13]
    assert jax.vmap(program, (None, 0))(x, x)["sums"][:, -1].tolist() == [0, 6, 12, 18]
    assert lax.scan(lambda x, by: (program(x, by)["sums"], ()), x, x[1:3])[0][-1] == 20
    with pytest.raises(hf.Error, match=r"has shape \(3,\)"):
        jax.jit(lambda x: program(x[:3], 1.0))(x)


def test_a_program_of_dynamic_size_inside_jit():
    line = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.int32)
    program = hf.lower(lambda x: jnp.concatenate([x, x[1:]]), line).compile()
    assert jax.jit(program)(jnp.arange(3)).tolist() == [0, 1, 2, 1, 2]


def test_jax_arrays_are_not_copied_and_effects_are_kept_inside_jit():
    text = """func.func @main(%x: tensor<64xf32>) {
      linalg_ext.call "where" {has_side_effect} ins(%x : tensor<64xf32>)
      return
    }"""
    addresses, x = [], jnp.ones(64)
    with extend.scope():
        extend.routine("where")(lambda inputs, *_: addresses.append(inputs[0].ctypes.data))
        program = hf.lower(hf.parse(text)).compile()
    program(x)
    assert addresses == [x.unsafe_buffer_pointer()]
    jax.jit(lambda x: (program(x), program(x), x)[2])(x)
    jax.effects_barrier()
    assert len(addresses) == 3


def test_the_profile_lists_kernels_with_their_lines_and_rates(tmp_path, capsys):
    (tmp_path / "model.py").write_text("""import jax
def forward(x):
    for _ in range(3):
        x = x @ x
    return jax.numpy.sort(x)
""")
    program = f"{tmp_path}/model.py:forward"
    done = in_process(capsys, "run", program, "--arg", "f32[128,128]", "--profile")
    assert re.search(r" 3 +[\d.]+ GFLOP/s +product f32\[128,128\] +\S*model.py:4\n", done.out)
    assert re.search(r" 1 +[\d.]+ GB/s +sort f32\[128,128\] +\S*model.py:5\n", done.out)
    *times, _, total = (float(line.split()[0]) for line in done.out.splitlines()[1:])
    assert times == sorted(times, reverse=True) and 0 < sum(times) <= total


def test_subnormals_are_kept_on_a_thread_that_flushes_them():
    tiny = np.full(4, 1e-39, "f4")
    program = hf.lower(lambda x: x + x, tiny).compile()
    np.testing.assert_array_equal(jax.jit(program)(tiny), tiny + tiny)
    assert not np.asarray(jax.jit(lambda x: program(x) * 3)(tiny)).any()  # XLA's mode is back


def test_a_constant_of_a_traced_function_is_not_donated():
    start, x = np.zeros(2, "f4"), np.ones(2, "f4")
    program = hf.lower(jax.jit(jnp.add, donate_argnums=0), start, x).compile(donate=True)
    function = jax.jit(lambda x: program(start, x))
    assert [function(x).tolist() for _ in range(2)] == [[1, 1]] * 2 and not start.any()


def test_a_result_that_jax_cannot_hold_is_an_error():
    text = """func.func @main(%x: tensor<f32>) -> tensor<f64> {
      %0 = stablehlo.convert %x : (tensor<f32>) -> tensor<f64>
      return %0 : tensor<f64>
    }"""
    program = hf.lower(hf.parse(text)).compile()
    with jax.enable_x64(False), pytest.raises(hf.Error, match="needs jax_enable_x64"):
        jax.jit(program)(np.float32(1))


def test_a_memref_that_is_read_only_is_never_written():
    text = """func.func @main(%x: memref<2xf32>, %y: memref<2xf32>) {
      linalg.copy ins(%x : memref<2xf32>) outs(%y : memref<2xf32>)
      return
    }"""
    program, ones, out = hf.lower(hf.parse(text)).compile(), jnp.ones(2), np.zeros(2, "f4")
    with pytest.raises(hf.Error, match="argument 1 is read-only"):
        program(out, ones)
    program(ones, out)
    assert ones.tolist() == out.tolist() == [1, 1]


def test_a_pickle_of_another_runtime_is_refused(monkeypatch):
    pickled = pickle.dumps(hf.lower(jnp.negative, 1.0).compile())
    monkeypatch.setattr(jit, "_support_digest", lambda: b"of a later release")
    with pytest.raises(hf.Error, match="another release"):
        pickle.loads(pickled)


def test_the_profile_names_a_routine_by_its_input(tmp_path, capsys):
    (tmp_path / "model.py").write_text("from jax.numpy.linalg import eigh")
    done = in_process(capsys, "run", f"{tmp_path}/model.py:eigh", "--arg", "f32[5,5]", "--profile")
    assert "iterations.eigh f32[1,5,5]" in done.out
