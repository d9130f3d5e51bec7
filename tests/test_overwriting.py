"""No command writes another kind of file over an input."""

import shutil

import numpy as np
import pytest
from commands import ADD, FORMS, ROOT, in_process


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("m.mlir", "m.h", "script.mlir", "report.json"):
        (tmp_path / name).write_text(ADD)
    (tmp_path / "model.py").write_text("from own_layers import forward")
    (tmp_path / "own_layers.py").write_text("def forward(x): return x + x")
    (tmp_path / "own_plugin.py").write_text("")
    (tmp_path / "base.json").write_text('{"results": []}')
    np.savez("x.npz", np.ones(4, "f4"))
    (tmp_path / "soft").symlink_to("m.mlir")
    (tmp_path / "hard").hardlink_to("m.mlir")
    shutil.copy(FORMS / "hlo_module_proto.pb", "m.pb")
    shutil.copytree(ROOT / "tests" / "files" / "saved_model", "saved")
    return tmp_path


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.suffix != ".pyc"}


@pytest.mark.parametrize(
    "command",
    [
        "explain m.mlir -o m.mlir",
        "explain m.mlir -o soft",
        "explain soft -o m.mlir",
        "explain m.mlir -o hard",
        "explain model.py:forward --arg f32[4] -o model.py",
        "lower model.py:forward --arg f32[4] -o model.py",
        "lower model.py:forward --arg f32[4] -o own_layers.py",
        "lower m.mlir --weights m.mlir",
        "lower m.mlir --transform script.mlir -o script.mlir",
        "lower m.mlir --plugin own_plugin.py -o own_plugin.py",
        "lower m.pb -o m.pb",
        "lower saved -o saved/saved_model.pb",
        "lower saved --weights saved/variables/variables.index",
        "opt m.pb -o m.pb",
        "opt m.mlir --plugin own_plugin -o own_plugin.py",
        "run m.mlir --input x.npz -o m.mlir",
        "run m.mlir --input x.npz -o x.npz",
        "compile m.h -o m.so",
        "reduce m.mlir -o m.mlir",
        "reduce m.mlir --input x.npz -o x.mlir",
        "conformance sin --baseline base.json --html base.json",
        "conformance sin --plugin own_plugin.py --json own_plugin.py",
        "batch m.mlir -o out --junit soft",
        "batch report.json -o .",
    ],
)
def test_an_input_is_not_replaced(command, folder, capsys):
    before = contents(folder)
    done = in_process(capsys, *command.split())
    assert done.status != 0 and "would replace an input" in done.err
    assert contents(folder) == before


def test_the_weights_of_a_module_are_an_input(folder, capsys):
    (folder / "big.py").write_text(
        "import numpy as np\ndef f(x): return x + np.arange(4096, dtype='f4')"
    )
    saving = "lower big.py:f --arg f32[4096] --weights w.safetensors -o small.mlir"
    assert in_process(capsys, *saving.split()).status == 0
    done = in_process(capsys, "explain", "small.mlir", "-o", "w.safetensors")
    assert done.status == 1 and "would replace an input, the weights" in done.err


@pytest.mark.parametrize("command", ["lower", "opt --hlo-to-linalg"])
def test_mlir_text_may_be_rewritten_in_place(command, folder, capsys):
    assert in_process(capsys, *command.split(), "m.mlir", "-o", "m.mlir").status == 0
    assert "linalg.generic" in (folder / "m.mlir").read_text()
