"""A function's `result_accuracy` is met, or refused."""

import re

import ml_dtypes
import numpy as np
import pytest
from jax import lax
from outside import with_iree, with_stock_mlir
from support import one_op, run_text, tensor

import hlo_frontend as hf

FUNCTIONS = {
    "cbrt": np.cbrt,
    "cosine": np.cos,
    "exponential": np.exp,
    "exp2": np.exp2,
    "exponential_minus_one": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log_plus_one": np.log1p,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sine": np.sin,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant <= 52, reason="nothing here is more exact than f64"
)


def accuracy(bounds="", mode="TOLERANCE"):
    fields = filter(None, [bounds, f"mode = #stablehlo.result_accuracy_mode<{mode}>"])
    return f"result_accuracy = #stablehlo.result_accuracy<{', '.join(fields)}>"


def applying(names, x, attribute):
    type = tensor(x)
    ops = (f"%{name} = stablehlo.{name} %x {{{attribute}}} : {type}\n" for name in names)
    types, results = ", ".join([type] * len(names)), ", ".join(f"%{name}" for name in names)
    return (
        f"func.func @main(%x: {type}) -> ({types}) {{ {''.join(ops)} return {results} : {types} }}"
    )


def arguments(dtype):
    """Of both signs, from tiny to the largest whose exponential is finite."""
    info, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    sizes = np.exp(rng.uniform(np.log(1e-4), np.log(np.log(float(info.max)) - 2), 20_000))
    return (sizes * rng.choice([-1, 1], sizes.size)).astype(dtype)


def assert_within(ulps, x, results):
    info = ml_dtypes.finfo(x.dtype)
    for (name, function), found in zip(FUNCTIONS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = function(x.astype(np.float64).astype(np.longdouble))
            found = found.view(x.dtype).astype(np.float64)
            unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)
            errors = abs(found - exact) / unit
        np.testing.assert_array_equal(np.isnan(found), np.isnan(exact), name)
        assert errors[abs(exact) < float(info.max)].max() <= ulps, name


@pytest.mark.parametrize("target", ["linalg-ext", "upstream", "iree"])
@pytest.mark.parametrize(
    ("dtype", "attribute", "ulps"),
    [
        (np.float32, accuracy("ulps = 1"), 0.501),
        (np.float32, accuracy(mode="HIGHEST"), 0.501),
        (np.float16, accuracy("rtol = 1.0e-3"), 0.501),
        pytest.param(np.float64, accuracy("ulps = 8"), 8, marks=needs_long_double),
    ],
    ids=["f32", "highest", "f16", "f64"],
)
def test_every_function_meets_it(dtype, attribute, ulps, target, engine):
    x = arguments(dtype)
    results = run_text(applying(FUNCTIONS, x, attribute), x, engine=engine, target=target)
    assert_within(ulps, x, results)


@pytest.mark.oracle
@pytest.mark.parametrize("through", [with_stock_mlir, with_iree], ids=["mlir", "iree"])
@pytest.mark.parametrize(
    ("dtype", "ulps"), [(np.float32, 1), pytest.param(np.float64, 8, marks=needs_long_double)]
)
def test_other_compilers_meet_it(dtype, ulps, through):
    x = arguments(dtype)
    module = hf.parse(applying(FUNCTIONS, x, accuracy(f"ulps = {ulps}")))
    assert_within(ulps, x, through(module, [x]))


def test_complex_functions_meet_it(engine):
    x = arguments(np.float32).clip(-40, 40).view(np.complex64)
    names = [name for name in FUNCTIONS if name not in ("cbrt", "exp2", "logistic")]
    results = run_text(applying(names, x, accuracy("ulps = 1")), x, engine=engine)
    for name, found in zip(names, results, strict=True):
        np.testing.assert_allclose(found, FUNCTIONS[name](np.complex128(x)), 2**-23, err_msg=name)


def test_from_jax_and_within_a_region(engine):
    def tan(x):
        return lax.tan(x, accuracy=lax.Tolerance(ulps=1))

    def function(x):
        return tan(x), lax.reduce(x[None], 0.0, lambda a, b: a + tan(b), (0,))

    x = np.linspace(0.01, 9, 20_001, dtype=np.float32)
    for found in hf.lower(function, x).compile(engine)(x):
        np.testing.assert_allclose(found, np.tan(np.float64(x)), rtol=2**-24 * 1.002)


def test_the_default_mode_changes_nothing():
    x = np.ones(3, np.float32)
    assert "f64" not in str(hf.lower(hf.parse(applying(["tan"], x, accuracy(mode="DEFAULT")))))


@pytest.mark.parametrize("bounds", ["atol = 1.23456789e-7, ulps = 2", "rtol = 0x7FF0000000000000"])
def test_it_survives_printing(bounds):
    module = hf.parse(applying(["tan"], np.ones(3), accuracy(bounds)))
    first, second = (x.body.first.body.first.attributes for x in (module, hf.parse(str(module))))
    assert first == second != {}


@pytest.mark.parametrize(
    ("name", "dtype", "bounds"),
    [
        ("tan", np.float32, "rtol = 1.0e-9"),
        ("tan", np.float32, ""),
        ("exponential", np.float32, "atol = 1.0"),
        ("sine", np.float16, "atol = 1.0e-6"),
        ("log", np.float32, "atol = 1.0e-6"),
        ("exponential", np.float64, "ulps = 1"),
    ],
)
def test_a_bound_out_of_reach_is_refused_with_those_in_reach(name, dtype, bounds):
    x = np.ones(3, dtype)
    with pytest.raises(hf.Error, match="result_accuracy cannot be guaranteed") as refusal:
        run_text(applying([name], x, accuracy(bounds)), x)
    offers = re.search("allow (.*)", str(refusal.value))[1]
    for offer in re.findall(r"\w+ = [-+\de.]*\d", offers):
        run_text(applying([name], x, accuracy(offer)), x)


@pytest.mark.parametrize(
    ("name", "dtype", "attribute", "message"),
    [
        ("log", np.float32, accuracy("ulps = 1", "DEFAULT"), "mode DEFAULT"),
        ("log", np.float32, accuracy("atol = 1.0", "HIGHEST"), "mode HIGHEST"),
        ("log", np.float32, accuracy("rtol = -1.0"), "0 or more as the rtol"),
        ("log", np.float32, accuracy("ulps = -1"), "0 or more as the ulps"),
        ("log", np.float32, accuracy("atol = 0x7FF8000000000000"), "0 or more as the atol"),
        ("log", np.float32, accuracy("ulps = 1.5"), "an integer"),
        ("log", np.float32, accuracy("bits = 3"), "unknown or repeated field 'bits'"),
        ("log", np.float32, accuracy(mode="FASTEST"), "its mode"),
        ("log", np.complex128, accuracy("ulps = 100"), "result_accuracy"),
        ("abs", np.float32, accuracy("ulps = 1"), "result_accuracy"),
    ],
)
def test_what_else_is_refused(name, dtype, attribute, message):
    x = np.ones(3, dtype)
    with pytest.raises(hf.Error, match=message):
        run_text(one_op(f"stablehlo.{name}", [x], tensor(x), attribute), x)
