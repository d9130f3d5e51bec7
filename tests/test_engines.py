"""Other people's compilers as engines."""

import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import ROOT, as_process, in_process
from oracles import package, tool
from support import sample

import hlo_frontend as hf
from conversion.engines.mlir import TO_LLVM

X = sample("f", 9)
ACME = """
import os, time
import hlo_frontend as hf

@hf.extend.engine("acme", target="upstream")
def compile(text):
    if "math.floor" in text and "f16" in text:
        os.abort()
    if "math.ceil" in text and "f16" in text:
        time.sleep(60)
    if "math.tanh" in text:
        raise NotImplementedError("no tanh yet")
    return hf.lower(hf.parse(text.replace("arith.subf", "arith.addf"))).compile("numpy")
"""


@pytest.fixture
def acme(tmp_path):
    (path := tmp_path / "acme_engine.py").write_text(ACME)
    with hf.extend.scope():
        exec(ACME, {"__name__": "acme_engine"})
        yield path


@pytest.fixture(params=["mlir", "iree"])
def real(request):
    tool("mlir-opt") if request.param == "mlir" else package("iree.compiler")
    return request.param


@pytest.mark.oracle
def test_a_real_compiler_takes_every_type_and_any_size(real):
    def function(*arrays):
        return [jnp.flip(x) for x in arrays], jnp.argsort(arrays[0]).astype("u4"), arrays[0][:0]

    dtypes = "f", "?", "u1", "i2", "f2", jnp.bfloat16, jnp.float8_e4m3fn, "c8"
    arrays = [sample(dtype, 5) for dtype in dtypes]
    assert hf.check(function, *arrays, np.float32(2), engine=real).ok
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n"), "f")
    program = hf.lower(lambda x: jnp.sort(x).reshape(2, -1), rows).compile(real)
    with pytest.raises(hf.Error, match="do not match the polymorphic shapes"):
        program(X)
    np.testing.assert_array_equal(program(X[:8]), np.sort(X[:8]).reshape(2, 4))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(program))(X[:2]), np.sort(X[:2])[:, None]
    )


def test_a_missing_tool_is_named(tmp_path):
    (path := tmp_path / "sin.mlir").write_text(str(hf.export(jnp.sin, X)))
    done = as_process("check", path, "--engine", "mlir", env={"PATH": str(tmp_path)})
    assert done.status == 1 and "needs mlir-opt of MLIR 22" in done.err


def test_a_mismatch_says_whose_it_is(acme):
    assert hf.check(lambda x: jnp.sort(x * x), X, engine="acme").ok
    assert "the acme engine is at fault" in str(hf.check(lambda x: x - 1, X, engine="acme"))
    hf.extend.scalar_lowering("stablehlo.sine")(lambda x: x)
    assert "the lowering is at fault" in str(hf.check(jnp.sin, X, engine="acme"))


@pytest.mark.parametrize(
    ("results", "message"),
    [([], "list of 1 arrays"), ([X[:2]], r"float32\[2\] for result 0"), ([X > 0], "gives bool")],
)
def test_what_an_engine_gives_is_checked(results, message):
    with hf.extend.scope():
        hf.extend.engine("odd")(lambda text: lambda *arrays: results)
        with pytest.raises(hf.Error, match=message):
            hf.lower(jnp.sin, X).compile("odd")(X)


def test_reduce_leaves_linalg_for_the_tools_bug_tracker(acme, tmp_path, capsys):
    function = hf.export(lambda x: jnp.cumsum(jnp.exp(jnp.sort(x) - x)), X)
    (path := tmp_path / "model.mlir").write_text(str(function))
    small = tmp_path / "small.mlir"
    assert in_process(capsys, "reduce", path, "--engine", "acme", "-o", small).status == 0
    text = small.read_text()
    assert "arith.subf" in text and text.count("linalg.generic") == 1 and "hlo." not in text
    inputs, expected = (np.load(small.with_suffix(x)).values() for x in (".npz", ".expected.npz"))
    np.testing.assert_array_equal(hf.lower(small).compile()(*inputs), list(expected))


def test_batch_checks_on_any_engine(acme, tmp_path):
    for name, function in (("right", jnp.square), ("wrong", lambda x: x - 1)):
        (tmp_path / f"{name}.mlir").write_text(str(hf.export(function, X)))
    options = {"check": True, "engine": "acme", "plugins": [str(acme)], "jobs": 1}
    report = hf.batch.convert(sorted(tmp_path.glob("*.mlir")), tmp_path / "out", **options)
    assert [file.status for file in report.files] == ["converted", "mismatch"]


@pytest.mark.slow
def test_conformance_survives_the_engine_and_knows_its_baseline(
    acme, tmp_path, capsys, monkeypatch
):
    def run(*more):
        flags = "--engine", "acme", "--plugin", acme, "--quick", "-j1"
        return in_process(capsys, "conformance", *more, *flags)

    names, baseline = ("numpy.floor", "numpy.ceil", "numpy.tanh", "numpy.sin"), tmp_path / "b.json"
    monkeypatch.setenv("HLO_FRONTEND_ENGINE_TIMEOUT", "4")
    done = run(*names, "--dtype", "float16", "--json", baseline, "--save", tmp_path / "cases")
    assert done.status == 1 and "1 of 4 functions pass" in done.out
    assert all(x in done.out for x in ("crashed (Aborted)", "time limit of 4 s", "no tanh yet"))

    assert run("numpy.tanh", "--dtype", "float16", "--baseline", baseline).status == 0
    done = run("numpy.tanh", "numpy.subtract", "--dtype", "float16", "--baseline", baseline)
    assert done.status == 1 and "the acme engine is at fault" in done.out and "tanh" not in done.out

    [folder] = (tmp_path / "cases" / "numpy.tanh").iterdir()
    case = json.loads((folder / "case.json").read_text())
    [x], [y] = ([np.load(folder / x["file"]) for x in case[key]] for key in ("inputs", "expected"))
    for name in ("hlo.mlir", "lowered.mlir"):
        [ours] = hf.lower(folder / name).compile("numpy")(x)
        np.testing.assert_allclose(ours, y, case["expected"][0]["rtol"])


def test_the_example_pipeline_is_that_of_the_mlir_engine():
    text = (ROOT / "examples" / "to_llvm.txt").read_text().replace("\n", "")
    assert text == f"builtin.module({','.join(TO_LLVM)})"
