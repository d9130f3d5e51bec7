import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from commands import ADD, COMMAND, FORMS, as_process, in_process

import hlo_frontend as hf
from hlo_frontend.cli.main import COMMANDS
from hlo_frontend.output import atomic_file


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "add.mlir").write_text(ADD)
    (tmp_path / "bad.mlir").write_text(ADD.replace("%x, %x", "%x, %y"))
    (tmp_path / "model.py").write_text("def f(x, y):\n    return x @ y\n")
    np.save("x.npy", np.arange(4, dtype=np.float32))
    np.save("wide.npy", np.arange(4.0))


def test_lower_writes_the_same_to_a_file_as_to_standard_output(capsys, tmp_path):
    printed = in_process(capsys, "lower", "add.mlir")
    assert printed == (0, str(hf.lower("add.mlir")), "")
    assert in_process(capsys, "lower", "add.mlir", "-o", "out.mlir") == (0, "", "")
    assert (tmp_path / "out.mlir").read_text() == printed.out


def test_lower_traces_a_function_for_its_args(capsys):
    done = in_process(capsys, "lower", "model.py:f", "--arg", "f32[n,3]", "--arg", "f32[3,2]")
    assert done.status == 0
    assert "-> (tensor<?x2xf32>" in done.out


def test_run_saves_its_results(capsys):
    assert in_process(capsys, "run", "add.mlir", "--input", "x.npy", "-o", "y.npz").status == 0
    assert np.load("y.npz")["arr_0"].tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("lower bad.mlir", 1, "bad.mlir:2:26: error: use of undefined value '%y'\n  %0 = "),
        ("lower absent.mlir", 1, "absent.mlir: error: cannot read the file: No such file"),
        ("lower .", 1, "Is a directory"),
        ("lower x.npy", 1, "neither UTF-8 text nor a known binary form"),
        ("lower add.mlir -o absent/out.mlir", 1, "cannot write absent/out.mlir"),
        ("lower add.mlir --entry f", 1, "no function @f"),
        ("lower add.mlir --plugin absent", 1, "cannot load the plug-in absent"),
        ("lower model.py:g", 1, "defines no function 'g'"),
        ("lower model.py:f --arg f32[2] --arg f32[3]", 1, "JAX cannot export f"),
        ("run add.mlir", 1, "takes 1 arguments, but got 0"),
        ("run add.mlir --input wide.npy", 1, "has dtype float64"),
        ("run add.mlir --input add.mlir", 1, "cannot read add.mlir as a NumPy array"),
        ("", 2, "usage:"),
        ("lower add.mlir --target x86", 2, "invalid choice"),
        ("lower add.mlir --arg f32[2]", 1, "cannot have shape (2,)"),
        ("lower model.py:f --arg float[2]", 2, "--arg 'float[2]'"),
        ("batch . -o out --jobs 0", 2, "not a positive whole number"),
        ("batch . -o out --memory-limit lots", 2, "not a size"),
    ],
)
def test_a_fault_gets_its_status_and_a_message(arguments, status, message, capsys):
    done = in_process(capsys, *arguments.split())
    assert (done.status, done.out) == (status, "")
    assert message in done.err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command, capsys):
    done = in_process(capsys, command, "--help")
    assert done.status == 0
    assert f"\n  hlo-frontend {command}" in done.out


def test_version(capsys):
    assert in_process(capsys, "--version").out == f"hlo-frontend {hf.__version__}\n"


def test_a_failure_leaves_the_old_output_alone(capsys, tmp_path):
    output = tmp_path / "out.mlir"
    output.write_text("old")
    before = set(tmp_path.iterdir())
    assert in_process(capsys, "lower", "bad.mlir", "-o", output).status == 1
    with pytest.raises(KeyboardInterrupt), atomic_file(output) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) == before


def test_an_output_keeps_its_link_and_its_mode(capsys, tmp_path):
    real, link = tmp_path / "real.mlir", tmp_path / "link.mlir"
    real.touch(0o640)
    link.symlink_to(real)
    in_process(capsys, "lower", "add.mlir", "-o", link)
    assert link.is_symlink() and "linalg.generic" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "lower", "add.mlir"], stdout=writer, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_full_disk_is_an_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([*COMMAND, "lower", "add.mlir"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"error: No space left on device\n")


def test_names_survive_an_ascii_locale():
    text = ADD.replace("%x, %x", "%x, %y // é").encode()
    done = as_process("lower", "-", stdin=text, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.status == 1
    assert done.err.startswith("<stdin>:2:26: error")


def test_lowering_a_text_imports_nothing_heavy():
    script = (
        "import sys; from hlo_frontend.cli.main import main;"
        "main(['lower', 'add.mlir', '-o', 'out.mlir']); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    heavy = {"jax", "jaxlib", "numpy", "scipy", "rich", "llvmlite", "psutil", "jinja2"}
    assert "hlo_frontend.api" in modules
    assert not modules & {*heavy, "conversion.schedule", "conversion.transforms.pad"}


def test_a_model_file_neither_prints_into_the_output_nor_sees_our_arguments(capsys, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import argparse\nprint(argparse.ArgumentParser().parse_args())\n"
        "def f(x):\n    print('tracing')\n    return -x\n"
    )
    done = as_process("lower", "noisy.py:f", "--arg", "f32[2]")
    assert done.err == "Namespace()\ntracing\n"
    assert hf.parse(done.out).symbols().keys() == {"main"}
    assert "as in noisy.py:forward" in in_process(capsys, "lower", "noisy.py").err


def test_an_archive_that_is_cut_short_is_refused(capsys, tmp_path):
    np.savez("x.npz", np.arange(4, dtype=np.float32))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "x.npz").read_bytes()[:100])
    done = in_process(capsys, "run", "add.mlir", "--input", "cut.npz")
    assert (done.status, "cannot read cut.npz" in done.err) == (1, True)


@pytest.mark.parametrize("command", ["run", "check"])
def test_saved_bfloat16_goes_into_a_function_once_its_type_is_given(command, capsys):
    np.savez("b.npz", *np.full((2, 2), 3, ml_dtypes.bfloat16))
    arguments = command, "model.py:f", "--input", "b.npz"
    assert "give each with --arg" in in_process(capsys, *arguments).err
    done = in_process(capsys, *arguments, "--arg", "bf16[2]", "--arg", "bf16[2]")
    assert done.out in ("result 0: bfloat16[]\n18.0\n", "ok: 1 of 1 results agree with JAX\n")


def test_the_functions_take_paths_texts_and_bytes(tmp_path):
    lowered = hf.lower(hf.parse(ADD.encode()))
    lowered.write("by_name.mlir")
    with open("as_text.mlir", "w") as file:
        lowered.write(file)
    for name in ("by_name.mlir", "as_text.mlir"):
        assert hf.opt(tmp_path / name) == str(lowered)
    hlo = FORMS / "hlo_short.txt"
    assert str(hf.parse(hlo.read_text())) == str(hf.load(hlo))
    with pytest.raises(hf.Error, match="with `parse` first"):
        hf.lower(ADD)
