"""Arguments and results carry their pytree paths, which errors and `--input` use."""

import runpy

import jax
import numpy as np
import pytest
from commands import ADD, in_process
from safetensors.numpy import save_file
from support import sample

import hlo_frontend as hf

MODEL = """
def forward(params, x):
    return {"y": (x - params["layers"][0]["w"]) * params["layers"][1]["w"] / params["scale"]}
"""
A, B, C, X = (sample("f4", 4, seed=seed) for seed in range(4))
PARAMS = {"layers": [{"w": A}, {"w": B}], "scale": C}
DOTTED = {"params.scale": C, "params.layers.1.w": B, "params.layers.0.w": A}
CHECKPOINT = {key.removeprefix("params."): array for key, array in DOTTED.items()}
MIXED = {"params['scale']": C, "params/layers/1/w": B, "layers.0.w": A}


@pytest.fixture
def forward(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(MODEL)
    function = runpy.run_path("model.py")["forward"]
    (tmp_path / "model.mlir").write_text(str(hf.export(function, PARAMS, X)))
    np.save("x.npy", X)
    return function


def test_paths_are_printed_and_read_again(forward):
    specs = jax.export.symbolic_args_specs((PARAMS, X), "n")
    text = str(hf.lower(hf.parse(str(hf.lower(forward, *specs, target="upstream")))))
    assert "jax.arg_info = \"params['layers'][1]['w']\"" in text and "result['y']" in text


def test_errors_use_paths(forward, engine):
    program = hf.lower(forward, PARAMS, X).compile(engine)
    with pytest.raises(hf.Error, match=r"argument 2 has shape .* \(it is params\['scale'\]\)"):
        program({**PARAMS, "scale": C[:2]}, X)
    with pytest.raises(
        hf.Error, match=r"missing: params\['scale'\]\n.*not expected: params\['s'\]"
    ):
        program({"layers": PARAMS["layers"], "s": C}, X)


def test_a_mismatch_names_its_result():
    report = hf.check(
        lambda x: {"y": jax.numpy.tanh(x)}, sample("f4", 99), rtol=0, atol=0, explain=False
    )
    assert "(it is result['y'])" in str(report)


def save(name, arrays):
    save_file(arrays, name) if name.endswith(".safetensors") else np.savez(name, **arrays)


@pytest.mark.parametrize(
    ("program", "name", "arrays", "others"),
    [
        ("model.mlir", "a.safetensors", {"x": X, **DOTTED}, []),
        ("model.mlir", "a.npz", {"x": X, **DOTTED}, []),
        ("model.mlir", "a.safetensors", CHECKPOINT, ["x.npy"]),
        ("model.mlir", "a.npz", MIXED, ["x.npy"]),
        ("model.mlir", "a.npz", {"a": A, "b": B, "c": C, "x": X}, []),
        ("model.mlir", "a.safetensors", {"arg3": X, **DOTTED}, []),
        ("model.py:forward", "a.npz", {"x": X, **DOTTED}, []),
        ("model.py:forward", "a.safetensors", DOTTED, ["x.npy"]),
    ],
)  # fmt: skip
def test_run_takes_arguments_by_name(program, name, arrays, others, forward, capsys):
    save(name, arrays)
    done = in_process(capsys, "run", program, "--engine=numpy", "-oy.npz", "--input", *others, name)
    assert done.status == 0, done.err
    np.testing.assert_allclose(np.load("y.npz")["arr_0"], forward(PARAMS, X)["y"], rtol=1e-6)


def test_check_takes_arguments_by_name(forward, capsys):
    save("a.safetensors", {"x": X, **DOTTED})
    done = in_process(capsys, "check", "model.py:forward", "--input", "a.safetensors")
    assert done.out.startswith("ok: 1 of 1")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (DOTTED, "the inputs have no array for x"),
        ({"q": X}, "no tensor in a.safetensors has the name of an argument"),
        ({"x": X, "scale": C, **DOTTED}, "is for an argument that is given already"),
        ({**DOTTED, "x": X[:2]}, "(it is x)"),
    ],
)
def test_arrays_that_do_not_fit(arrays, message, forward, capsys):
    save("a.safetensors", arrays)
    done = in_process(capsys, "run", "model.mlir", "--engine=numpy", "--input", "a.safetensors")
    assert done.status == 1 and message in done.err


def test_a_spare_tensor_gets_a_warning(forward, capsys):
    save("a.safetensors", {"x": X, "step": A, **DOTTED})
    with pytest.warns(UserWarning, match="no argument takes step in a.safetensors"):
        done = in_process(capsys, "run", "model.mlir", "--engine=numpy", "--input", "a.safetensors")
    assert done.out.startswith("result 0: float32[4] (it is result['y'])")


def test_a_serialized_export_with_an_unused_argument(forward, tmp_path, capsys):
    exported = jax.export.export(jax.jit(lambda unused, y, x: x - y))(C, A, X)
    (tmp_path / "f.bin").write_bytes(exported.serialize())
    save("a.npz", {"x": X, "y": A})
    in_process(capsys, "run", "f.bin", "--engine=numpy", "-oy.npz", "--input", "a.npz")
    np.testing.assert_array_equal(np.load("y.npz")["arr_0"], X - A)


def test_a_module_without_names_lists_their_stand_ins(forward, tmp_path, capsys):
    (tmp_path / "add.mlir").write_text(ADD)
    save("a.safetensors", {"x": X})
    assert "are: arg0" in in_process(capsys, "run", "add.mlir", "--input", "a.safetensors").err
