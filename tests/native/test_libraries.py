"""A program that is saved as a library, and called from C or loaded back."""

import pickle
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from commands import ADD, ROOT, in_process
from emulation import ARM, AVX2, SSE2, Failure, emulate
from oracles import tool
from support import LAPACK_CALL, sample

import hlo_frontend as hf
from conversion.runtime.abi import Status

pytestmark = pytest.mark.oracle  # a shared library needs a linker

X = sample(np.float32, 70, 45) / 8
WEIGHTS = sample(np.float32, 45, 45, seed=1) / 8
ROWS = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 45"), np.float32)
ENDLESS = """func.func @main(%p: tensor<i1>) -> tensor<i1> {
  %r = stablehlo.while(%q = %p) : tensor<i1>
  cond { stablehlo.return %q : tensor<i1> } do { stablehlo.return %q : tensor<i1> }
  return %r : tensor<i1>
}"""


def varied(x):
    """A product with constants, a sort, a scatter, a transform and a narrow type."""
    y = jnp.tanh(x @ WEIGHTS)
    counts = jnp.zeros(45).at[jnp.argsort(x[0])[:20] % 7].add(1)
    return jnp.sort(y, 0), jnp.fft.rfft(y), counts, (x > 0).astype(jnp.float16) * 3


def assert_right(results, x):
    for ours, theirs in zip(results, varied(x), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.fixture(scope="module")
def lowered():
    return hf.lower(varied, ROWS)


@pytest.fixture(scope="module")
def saved(lowered, tmp_path_factory):
    tool("cc")
    lowered.compile_to(path := tmp_path_factory.mktemp("library") / "varied.so")
    return path


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_library_runs_at_any_size_and_can_be_pickled(saved):
    program = hf.load_program(saved)
    assert_right(program(X), X)
    assert_right(pickle.loads(pickle.dumps(program))(X[:3]), X[:3])
    with pytest.raises(hf.Error, match=r"(?s)Expected value >= 1.*shapes \(0, 45\)"):
        program(X[:0])
    with pytest.raises(hf.Error, match="argument 0 has dtype float64"):
        program(X.astype("f8"))


def test_loading_needs_neither_jax_nor_llvm(saved):
    script = f"""if True:
        import sys, numpy as np, hlo_frontend as hf
        print(hf.load_program({str(saved)!r})(np.ones((2, 45), "f4"))[3].sum())
        print({{"jax", "llvmlite", "scipy"}} & set(sys.modules))"""
    assert output_of(sys.executable, "-c", script) == "270.0\nset()\n"


def test_a_library_needs_only_the_c_library_and_shows_only_its_own_names(saved):
    needed = re.findall(r"NEEDED.*\[(\w+)", output_of(tool("readelf"), "-d", saved))
    assert "libc" in needed and set(needed) <= {"libc", "libm", "libpthread"}
    names = output_of(tool("nm"), "-Dj", "--defined-only", saved).split()
    assert names == [f"varied_{name}" for name in ("free", "manifest", "release", "run")]


@pytest.mark.parametrize("flags", [[], ["-fsanitize=address,undefined"]], ids=["plain", "asan"])
def test_the_example_in_c(flags, tmp_path, capsys):
    example = ROOT / "examples" / "library"
    arguments = f"{example}/model.py:classify", "--arg", "f32[n,2]", "-o", tmp_path / "model.o"
    assert in_process(capsys, "compile", *arguments).status == 0
    build = tool("cc"), "-Wall", "-Wextra", "-pedantic", *flags, example / "main.c", "model.o"
    output_of(*build, "-I.", "-lm", "-pthread", cwd=tmp_path)
    assert output_of(tmp_path / "a.out").splitlines()[:4] == [
        "(0.5, 0.5) is of class 0, at 1.000",
        f"(2.125, 0) is of class 1, at {1 / (1 + np.exp(-1)):.3f}",
        "(1, 5) is of class 2, at 1.000",
        "0 points are refused:",
    ]


@pytest.mark.parametrize("suffix", [".o", ".so"])
def test_two_libraries_in_one_threaded_program_under_asan(suffix, tmp_path):
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 96"), np.float32)
    libraries = tmp_path / f"square{suffix}", tmp_path / f"endless{suffix}"
    source, compiler = ROOT / "tests" / "native" / "two_libraries.c", tool("cc")
    hf.lower(lambda x: x @ x.T, rows).compile_to(libraries[0])
    hf.lower(hf.parse(ENDLESS)).compile_to(libraries[1])
    flags = "-fsanitize=address", "-I.", "-lm", "-pthread"
    output_of(compiler, source, *libraries, *flags, cwd=tmp_path)
    assert output_of(tmp_path / "a.out") == "done\n"


def test_the_header_names_each_tensor_and_keeps_names_as_text(tmp_path):
    def step(weights, counts):
        return {"new */ \n#error": weights["w"] * 2, "é": weights["W"]}, counts

    weights = {"w": np.ones((2, 3), jnp.bfloat16), "W": np.ones(1, "?")}
    hf.lower(step, weights, np.ones(5, "u2")).compile_to(tmp_path / "3d-net.o")
    header = (tmp_path / "3d-net.h").read_text()
    assert """// "weights['w']": [2, 3] of bfloat16""" in header
    assert '// "counts": [5] of uint16_t\n  MODEL_3D_NET_ARG_2_COUNTS,' in header
    for language in ("c", "c++"):
        output_of(tool("cc"), "-x", language, "-Wall", "-fsyntax-only", tmp_path / "3d-net.h")


@pytest.mark.parametrize("processor", [ARM, AVX2, SSE2], ids=lambda processor: processor.cpu)
def test_other_processors(lowered, processor):
    assert_right(emulate(lowered, [X], processor), X)


@pytest.mark.parametrize(("cpu", "emulated"), [("x86-64-v4", "Haswell"), ("haswell", "Nehalem")])
def test_a_processor_that_lacks_a_feature_gets_an_error(cpu, emulated):
    with pytest.raises(Failure) as failure:
        emulate(hf.lower(jnp.tanh, X), [X], AVX2._replace(cpu=cpu, emulated=emulated))
    status, message = failure.value.args
    assert status == Status.UNSUPPORTED_CPU and f"compiled for {cpu}" in message


def test_a_file_that_is_compiled_again_is_loaded_again(tmp_path):
    tool("cc")
    programs = []
    for function in (jnp.negative, jnp.abs):
        hf.lower(function, np.float32(0)).compile_to(tmp_path / "f.so")
        programs.append(hf.load_program(tmp_path / "f.so"))
    assert [program(2.0) for program in programs] == [(-2,), (2,)]


def test_a_library_updates_a_donated_argument(tmp_path):
    tool("cc")
    step, cache = jax.jit(lambda c, i: c.at[i].set(1.0), donate_argnums=0), np.zeros((9, 4), "f4")
    hf.lower(step, cache, 3).compile_to(tmp_path / "step.so", donate=True)
    assert "sets its data to that of STEP_ARG_C." in (tmp_path / "step.h").read_text()
    assert np.shares_memory(hf.load_program(tmp_path / "step.so")(cache, 3)[0], cache)
    assert cache.sum(1).tolist() == [0, 0, 0, 4, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: b"module {}", "not a 64-bit ELF file"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data.replace(b".hlo_manifest", b".its_manifest"), "did not write it"),
        (lambda data: data.replace(b'"abi": 1', b'"abi": 2'), "version 2 of the ABI"),
        (lambda data: data.replace(b'"results"', b'"rezults"'), "manifest is damaged"),
    ],
)
def test_a_file_that_is_not_our_library_is_refused(saved, change, message, tmp_path):
    (path := tmp_path / "other.so").write_bytes(change(saved.read_bytes()))
    with pytest.raises(hf.Error, match=f"other.so: .*{message}"):
        hf.load_program(path)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("add.o", {}, "not a shared library"), ("add.so", {"triple": "aarch64-linux-gnu"}, "aarch64")],
)
def test_our_own_file_that_cannot_run_here_is_refused(name, options, message, tmp_path):
    tool("aarch64-linux-gnu-gcc")
    hf.lower(hf.parse(ADD)).compile_to(tmp_path / name, **options)
    with pytest.raises(hf.Error, match=message):
        hf.load_program(tmp_path / name)


def test_a_routine_of_python_is_refused_by_name(tmp_path):
    with pytest.raises(hf.Error, match=r"cannot call 'lapack.syevd', which runs in Python"):
        hf.lower(hf.parse(LAPACK_CALL)).compile_to(tmp_path / "eigh.o")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o add.dll", "must end in .so or .o"),
        ("-o mine.o", "mine.h is in the way"),
        ("-o add.o --cpu pentium9", "choose one of: x86-64"),
        ("-o add.o --triple arm64-apple-darwin", "aarch64-linux-gnu"),
        ("-o add.o --name a-b", "cannot begin the name of a C function"),
        ("-o add.so", "cannot run the linker no-such-cc"),
        ("-o missing/add.o", "cannot write missing/add.o"),
    ],
)
def test_a_bad_request_writes_nothing(arguments, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", "no-such-cc")
    files = {"add.mlir": ADD, "mine.h": "int mine;"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = in_process(capsys, "compile", "add.mlir", *arguments.split())
    assert done.status == 1 and message in done.err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_library_is_unloaded_with_its_last_program_or_result(saved):
    process, pickled = psutil.Process(), pickle.dumps(hf.load_program(saved))
    before = process.num_fds()
    results = [pickle.loads(pickled)(X) for _ in range(20)]
    assert_right(results[0], X)
    results.clear()
    assert process.num_fds() <= before


def test_a_loaded_file_may_be_overwritten_in_place(saved, tmp_path):
    hf.lower(jnp.negative, np.float32(0)).compile_to(tmp_path / "f.so")
    script = f"""if True:
        import shutil, numpy as np, hlo_frontend as hf
        old = hf.load_program("f.so")
        shutil.copyfile({str(saved)!r}, "f.so")
        print(old(2.0)[0], hf.load_program("f.so")(np.ones((2, 45), "f4"))[3].sum())"""
    script = f"import sys; sys.path[:0] = [{str(ROOT)!r}]\n{script}"
    assert output_of(sys.executable, "-c", script, cwd=tmp_path) == "-2.0 270.0\n"
