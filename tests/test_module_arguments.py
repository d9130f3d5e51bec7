"""Arguments that are given with a module, which has its types already."""

import warnings

import jax
import numpy as np
import pytest
from commands import ADD
from jax import ShapeDtypeStruct as Shape

import hlo_frontend as hf
from hlo_frontend.checking import verdict

X = np.ones(4, np.float32)
ANY_LENGTH = ADD.replace("<4x", "<?x")


@pytest.fixture(autouse=True)
def no_other_warning():
    with warnings.catch_warnings(action="error", category=UserWarning):
        yield


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ([X, X], "takes 1 arguments, but got 2"),
        ([X[:3]], r"argument 0 has shape \(3,\)"),
        ([X.astype(np.int32)], "argument 0 has dtype int32"),
        ([Shape((4, 1), np.float32)], r"argument 0 has shape \(4, 1\)"),
        ([Shape((4,), np.float16)], "argument 0 has dtype float16"),
        ([Shape(jax.export.symbolic_shape("n"), np.float32)], r"argument 0 has shape \(n,\)"),
        (["upstream"], "argument 0 has dtype"),
    ],
)
def test_those_that_do_not_fit_get_a_warning_at_the_callers_line(args, problem, tmp_path):
    (path := tmp_path / "m.mlir").write_text(ADD)
    for source in (hf.parse(ADD), path):
        with pytest.warns(UserWarning, match=problem) as heard:
            assert str(hf.lower(source, *args)) == str(hf.lower(source))
        assert [warning.filename for warning in heard] == [__file__]
    with pytest.warns(UserWarning, match=problem):
        hf.explain(path, *args)


def test_those_that_fit_get_none():
    for argument in (X, jax.numpy.ones(4), [1, 2, 3, 4], Shape((4,), np.float32)):
        hf.lower(hf.parse(ADD), argument)
        hf.lower(hf.parse(ANY_LENGTH), argument)
    args = {"w": X.astype(np.uint8), "b": 2.0}, jax.random.key(0)
    hf.lower(hf.export(lambda params, key: params["w"] + params["b"], *args), *args)


def test_an_export_and_a_lowered_function_have_their_types_too():
    jitted = jax.jit(lambda params, unused: params["w"])
    args = {"w": X}, X
    for source in (jitted.lower(*args), jax.export.export(jitted)(*args)):
        hf.lower(source, {"w": np.ones(4)}, X)
        with pytest.warns(UserWarning, match=r"has shape \(2,\)"):
            hf.lower(source, {"w": X[:2]}, X)
        with pytest.warns(UserWarning, match="takes arguments like"):
            hf.lower(source, X, X)


def test_a_module_with_several_functions_needs_an_entry_for_them():
    library = hf.parse(ADD.replace("main", "f") + ADD.replace("main", "g").replace("<4x", "<2x"))
    hf.lower(library, X, entry="f")
    for options, problem in [({"entry": "g"}, "has shape"), ({}, "several public functions")]:
        with pytest.warns(UserWarning, match=problem):
            hf.lower(library, X, **options)


def test_a_check_takes_the_sizes_and_the_arrays_that_it_is_given(monkeypatch):
    seen, run_on_xla = [], verdict.run_on_xla
    monkeypatch.setattr(verdict, "run_on_xla", lambda m, x: seen.append(x) or run_on_xla(m, x))
    assert hf.check(hf.parse(ANY_LENGTH), Shape((13,), np.float32), engine="numpy").ok
    assert seen[-1][0].shape == (13,)
    assert hf.check(hf.export(jax.numpy.add, X, X), 3 * X, Shape((4,), np.float32)).ok
    assert seen[-1][0].tolist() == [3] * 4
    with pytest.warns(UserWarning, match=r"has shape \(13,\)"):
        assert hf.check(hf.parse(ADD), Shape((13,), np.float32), engine="numpy").ok


def test_the_shapes_for_which_a_function_is_traced_fit_it():
    key = jax.eval_shape(jax.random.key, 0)
    scaled = jax.jit(lambda x, factor: x * factor, static_argnums=1)
    assert hf.check(scaled, Shape((4,), np.float32), 3, engine="numpy").ok
    warnings.filterwarnings("ignore", "Explicitly requested dtype")  # JAX's own
    wide = Shape((4,), np.float64)
    assert hf.check(lambda x, key: x + jax.random.uniform(key), wide, key, engine="numpy").ok
