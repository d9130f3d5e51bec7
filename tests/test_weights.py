"""Large constants go to a safetensors file, and come back from it."""

import os
import pickle
import shutil
import subprocess
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from commands import COMMAND, as_process, in_process
from jax import lax
from oracles import mlir_opt, tool
from outside import IREE_FLAGS, run
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from support import sample

import hlo_frontend as hf

X = sample("f4", 2, 32)


def model(seed=0):
    params = {"layers": [{"w": sample("f4", 32, 32, seed=seed + i) / 8} for i in range(2)]}

    def forward(x):
        x = jnp.tanh(x @ params["layers"][0]["w"])
        return jax.jit(lambda y: y @ params["layers"][1]["w"] + np.float32([1, 2] * 16))(x)

    return forward


def assert_is_model(result, seed=0):
    np.testing.assert_allclose(np.squeeze(result), model(seed)(X), rtol=1e-5, atol=1e-5)


@pytest.fixture
def saved(tmp_path):
    hf.lower(model(), X, weights=tmp_path / "w.safetensors").write(tmp_path / "f.mlir")
    return tmp_path / "f.mlir", tmp_path / "w.safetensors"


def test_weights_are_named_leading_arguments(tmp_path, engine):
    lowered = hf.lower(model(), X, weights=tmp_path / "w.safetensors")
    tensors = load_file(tmp_path / "w.safetensors")
    assert sorted(tensors) == ["params.layers.0.w", "params.layers.1.w"]
    np.testing.assert_array_equal(tensors["params.layers.1.w"], sample("f4", 32, 32, seed=1) / 8)
    assert '(%arg0: tensor<32x32xf32> {conversion.weight = "params.layers.0.w"}' in str(lowered)
    assert len(str(lowered)) < 5000
    assert_is_model(pickle.loads(pickle.dumps(lowered.compile(engine)))(X))


@pytest.mark.parametrize("first", ["linalg-ext", "upstream", "iree"])
@pytest.mark.parametrize("second", ["linalg-ext", "iree"])
def test_saved_files_can_be_moved_and_lowered_again(first, second, tmp_path):
    (old := tmp_path / "old").mkdir()
    hf.lower(model(), X, target=first, weights=old / "w.safetensors").write(old / "f.mlir")
    new = old.rename(tmp_path / "new")
    assert_is_model(hf.lower(new / "f.mlir", X, target=second).compile("numpy")(X))
    copy = hf.lower(new / "f.mlir", target=second, weights=tmp_path / "copy.safetensors")
    assert (
        load_file(tmp_path / "copy.safetensors").keys() == load_file(new / "w.safetensors").keys()
    )
    shutil.rmtree(new)
    assert_is_model(copy.compile("numpy")(X))


def test_weights_inside_loops_and_branches(tmp_path, engine):
    def function(x):
        return lax.fori_loop(0, 3, lambda i, y: lax.cond(i % 2, model(0), model(1), y), x)

    lowered = hf.lower(function, X, weights=tmp_path / "w.safetensors")
    assert len(load_file(tmp_path / "w.safetensors")) == 3  # one matrix is in both models
    np.testing.assert_allclose(lowered.compile(engine)(X), function(X), rtol=1e-5, atol=1e-5)


def test_the_file_has_each_array_once_and_in_its_own_shape(tmp_path):
    w, v = jnp.asarray(sample("f4", 32, 32)), sample("f4", 16, 32)

    def function(x):
        return x @ w + x.reshape(1, 64) @ w.reshape(64, 16) @ v + x @ v.T @ v

    lowered = hf.lower(function, X, weights=tmp_path / "w.safetensors")
    shapes = {name: x.shape for name, x in load_file(tmp_path / "w.safetensors").items()}
    assert shapes == {"w": (32, 32), "v": (16, 32), "v.T": (32, 16)}
    np.testing.assert_allclose(lowered.compile("numpy")(X), function(X), rtol=1e-4)


def test_text_is_lowered_without_jax(tmp_path):
    (tmp_path / "f.mlir").write_text(str(hf.export(model(), X)))
    script = """import sys, hlo_frontend as hf
hf.lower("f.mlir", target="iree", weights="w", shapes=[None], keep="stablehlo.tanh", fuse=False)
assert not {"jax", "llvmlite"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_new_process_compiles_a_library_that_needs_no_file(saved, tmp_path):
    assert as_process("compile", saved[0], "-o", tmp_path / "f.so").status == 0
    saved[1].unlink()
    assert_is_model(hf.load_program(tmp_path / "f.so")(X))


def test_the_cache_holds_no_copy_and_tells_weights_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("HLO_FRONTEND_CACHE", str(tmp_path / "cache"))
    for seed in (0, 1, 0):
        table = sample("f4", 100_000, seed=seed)
        lowered = hf.lower(jnp.asarray(table).__add__, table, weights=tmp_path / "w.safetensors")
        np.testing.assert_array_equal(lowered.compile()(table), 2 * table)
    sizes = [entry.stat().st_size for entry in (tmp_path / "cache").iterdir()]
    assert len(sizes) == 2 and max(sizes) < table.nbytes / 4


DTYPES = [
    "?", "u1", "i2", "u4", "f2", "c8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e3m4, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn,
]  # fmt: skip
TABLES = [sample(dtype, 1024) for dtype in DTYPES]


def look_up(i):
    return [jnp.real(jnp.take(x, i).astype("c8" if x.dtype == "c8" else "f4")) for x in TABLES]


@pytest.mark.parametrize("target", ["linalg-ext", "iree"])
def test_every_element_type(target, tmp_path):
    i, path = np.arange(9, dtype="i4"), tmp_path / "w.safetensors"
    hf.lower(look_up, i, target=target, weights=path).write(tmp_path / "f.mlir")
    with safe_open(path, "numpy") as file:
        stored = [file.get_slice(f"TABLES.{n}").get_dtype() for n in range(8)]
    assert stored == ["BOOL", "U8", "I16", "U32", "F16", "C64", "BF16", "F8_E4M3"]
    np.testing.assert_array_equal(hf.lower(tmp_path / "f.mlir").compile("numpy")(i), look_up(i))


@pytest.mark.oracle
def test_iree_loads_the_file(tmp_path):
    i, path = np.arange(9, dtype="i4"), tmp_path / "w.safetensors"
    text = str(hf.lower(lambda i: jnp.stack(look_up(i)), i, target="iree", weights=path))
    run(tool("iree-compile"), "-", *IREE_FLAGS, "-o", "f.vmfb", stdin=text, folder=tmp_path)
    np.save(tmp_path / "i.npy", i)
    flags = "--module=f.vmfb", f"--parameters=model={path}", "--input=@i.npy", "--output=@y.npy"
    run(tool("iree-run-module"), *flags, folder=tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), look_up(i))


@pytest.mark.oracle
def test_stock_mlir_may_not_write_to_them(tmp_path):
    text = mlir_opt(str(hf.lower(model(), X, target="upstream", weights=tmp_path / "w")))
    assert text.count("bufferization.writable = false, conversion.weight") == 2


def changed(edit):
    return lambda path: path.write_bytes(edit(path.read_bytes()))


def replaced(tensor):
    return lambda path: save_file({**load_file(path), "params.layers.1.w": tensor}, path)


DAMAGES = {
    "missing": (os.unlink, "'params.layers.0.w' and 1 more: cannot read"),
    "empty": (changed(lambda x: b""), "'params.layers.0.w' and 1 more: .* is damaged"),
    "header": (changed(lambda x: x[:8] + b"!" + x[9:]), "'params.layers.0.w'.* is damaged"),
    "short": (changed(lambda x: x[:-4]), "'params.layers.1.w' .* is cut short"),
    "bit": (changed(lambda x: x[:-1] + bytes([x[-1] ^ 1])), "'params.layers.1.w' .* is not the"),
    "other": (lambda path: hf.lower(model(5), X, weights=path), "'params.layers.0.w' .* is not"),
    "name": (changed(lambda x: x.replace(b"1.w", b"1.v")), "has no tensor 'params.layers.1.w'"),
    "shape": (replaced(sample("f4", 32, 8)), r"'params.layers.1.w' .* is float32\[32, 8\]"),
    "dtype": (replaced(sample("i4", 32, 32)), "'params.layers.1.w' .* is int32"),
    "version": (changed(lambda x: x.replace(b'weights":"1"', b'weights":"2"')), "later release"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGES.values(), ids=DAMAGES)
def test_a_bad_file_is_an_error_that_names_the_tensor(damage, message, saved):
    damage(saved[1])
    for engine in ("native", "numpy"):
        with pytest.raises(hf.Error, match=message):
            hf.lower(saved[0]).compile(engine)


def test_a_file_from_another_tool_gives_new_values(saved):
    tensors = {f"params.layers.{i}.w": sample("f4", 32, 32, seed=7 + i) / 8 for i in range(2)}
    save_file(tensors, saved[1])
    assert_is_model(hf.lower(saved[0]).compile("numpy")(X), seed=7)


def test_a_program_outlives_the_replacement_of_its_file(saved):
    program = hf.lower(saved[0]).compile("numpy")
    hf.lower(model(3), X, weights=saved[1])
    assert_is_model(program(X))


def test_a_failed_write_leaves_the_old_files(saved, tmp_path, capsys):
    (source := tmp_path / "new.mlir").write_text(str(hf.export(model(3), X)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    command = "lower", source, "--weights", saved[1], "-o"
    assert in_process(capsys, *command, tmp_path / "absent" / "f.mlir").status == 1
    assert "weights are in that file" in in_process(capsys, *command, saved[1]).err
    limited = "bash", "-c", 'ulimit -f 6 && exec "$@"', "-", *COMMAND, *command, saved[0]
    full = subprocess.run(limited, capture_output=True, text=True)
    assert full.returncode == 1 and f"cannot write {saved[1]}" in full.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert in_process(capsys, *command, saved[0]).status == 0
    assert_is_model(hf.lower(saved[0]).compile("numpy")(X), seed=3)


def test_closed_over_arrays_are_not_copied(tmp_path):
    script = """import jax, numpy as np, hlo_frontend as hf
w, x = np.arange(1 << 24, dtype="f4").reshape(4096, -1), np.ones((1, 4096), "f4")
on_device = jax.device_put(w + 1).block_until_ready()
hf.lower(lambda x: x @ x.T @ x[:, :1024], x, weights="w")
open("/proc/self/clear_refs", "w").write("5")  # forgets the peak
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = peak()
for function, weights in ((lambda x: x @ on_device, None), (lambda x: x @ w, "w")):
    hf.lower(function, x, weights=weights)
assert peak() - before < w.nbytes / 4
hf.lower(lambda x: x @ w, x)
assert peak() - before < w.nbytes * 1.25"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("stage", ["function", "export", "exported", "lowered"])
def test_a_later_write_to_a_closed_over_array_changes_nothing(stage):
    w = sample("f4", 32, 64)[:, :32].copy(order="F" if stage == "export" else "C")
    jitted, expected = jax.jit(lambda x: x @ w), X @ w
    source = {
        "function": lambda: jitted,
        "export": lambda: hf.export(jitted, X),
        "exported": lambda: jax.export.export(jitted)(X),
        "lowered": lambda: jitted.lower(X),
    }[stage]()
    lowerings = [hf.lower(source, X), hf.lower(source, X)]
    np.testing.assert_allclose(jitted(X), expected, atol=1e-4)  # JAX meets no stand-in
    w[:] = 0
    for lowered in lowerings:
        np.testing.assert_allclose(np.squeeze(lowered.compile("numpy")(X)), expected, atol=1e-4)


def test_jax_may_run_programs_while_it_traces():
    w = sample("f4", 32, 32)

    def function(x):
        with jax.ensure_compile_time_eval():
            doubled = jax.jit(lambda: jnp.add(w, w))()
        return x @ doubled

    hf.testing.assert_matches_jax(function, X, engine="numpy")
