"""Compiled programs in the folder that HLO_FRONTEND_CACHE names."""

import platform
import subprocess
import sys

import numpy as np
import pytest
from commands import ADD

import hlo_frontend as hf
from conversion.codegen import generate
from conversion.codegen.legalize import legalize
from conversion.rewrite.passes import register_pass
from hlo_frontend import extend

IS_X86 = platform.machine() == "x86_64"
X = np.float32([1, 2, 3, 4])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HLO_FRONTEND_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compilations(folder, monkeypatch):
    calls, real = [], generate.generate
    monkeypatch.setattr(generate, "generate", lambda *args: calls.append(args) or real(*args))
    return calls


def result_of(text, **options):
    return hf.lower(hf.parse(text)).compile(**options)(X.copy())[0].tolist()


def test_the_same_program_is_compiled_once_wherever_its_lines_are(compilations):
    assert result_of(ADD) == result_of(f"// moved\n{ADD}") == [2, 4, 6, 8]
    assert len(compilations) == 1


def test_all_that_the_code_depends_on_is_in_the_key(compilations, monkeypatch):
    result_of(ADD)
    assert result_of(ADD.replace("add", "multiply")) == [1, 4, 9, 16]
    result_of(ADD, donate=True)
    with extend.scope():
        extend.scalar_lowering("stablehlo.add")(lambda x, y: x - y)
        assert result_of(ADD) == [0] * 4
    with extend.scope():
        register_pass("codegen-legalize")(lambda module: legalize(module))
        result_of(ADD)
    monkeypatch.setenv("HLO_FRONTEND_THREADS", "77")
    hf.lower(hf.parse(ADD)).compile()
    assert len(compilations) == 6


def test_other_weights_are_another_program(folder):
    for weights in np.arange(80_000, dtype="f4").reshape(2, -1):
        program = hf.lower(lambda i, weights=weights: weights * i, np.float32(1)).compile()
        assert program(1.0)[-1] == weights[-1]


def test_a_failure_quotes_the_line_of_the_module_in_hand(folder):
    text = (
        ADD.replace("4x", "?x")
        .replace("(%x: ", "(%y: tensor<?xf32>, %x: ")
        .replace(", %x :", ", %y :")
    )
    for name in ("first.mlir", "second.mlir"):
        with pytest.raises(hf.Error, match=f"{name}:2"):
            hf.lower(hf.parse(text, name=name)).compile()(X, X[:2])


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data[:700] + b"?" + data[701:]],
)
def test_a_damaged_entry_is_compiled_again(damage, folder, compilations):
    result_of(ADD)
    [entry] = folder.glob("*.artifact")
    entry.write_bytes(damage(entry.read_bytes()))
    assert result_of(ADD) == result_of(ADD) == [2, 4, 6, 8]
    assert len(compilations) == 2


def test_a_folder_that_cannot_be_written_is_a_warning(folder):
    folder.write_text("a file")
    with pytest.warns(UserWarning, match="cannot keep the program"):
        assert result_of(ADD) == [2, 4, 6, 8]


def test_several_processes_share_it(folder):
    script = f"""if True:
        import sys, hlo_frontend as hf
        print(hf.lower(hf.parse({ADD!r})).compile()([1, 2, 3, 4])[0].sum())
        print("conversion.codegen.generate" in sys.modules, "llvmlite.binding" in sys.modules)"""
    command = [sys.executable, "-c", script]
    racing = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    assert [process.communicate()[0].split()[0] for process in racing] == ["20.0"] * 3
    assert len(list(folder.glob("*.artifact"))) == 1
    assert subprocess.check_output(command, text=True).split() == ["20.0", "False", str(not IS_X86)]
    for entry in folder.iterdir():  # also those of the support code and of the processor
        entry.write_bytes(entry.read_bytes()[:-3])
    assert subprocess.check_output(command, text=True).split() == ["20.0", "True", "True"]


def test_llvm_links_a_program_where_we_cannot():
    script = f"""if True:
        import sys, hlo_frontend as hf
        from conversion.runtime import jit
        jit.sys = type("sys", (), {{"platform": "another"}})
        program = hf.lower(hf.parse({ADD!r})).compile()
        print(program([1, 2, 3, 4])[0].sum(), type(program._executable._code).__name__)"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"20.0",
        b"LoadedCode",
    ]
