"""The functions and the narrow floats that are written out as arithmetic."""

import ml_dtypes
import numpy as np
import pytest
import scipy.special
from support import run_text

from conversion.runtime.arrays import dtype_of
from typeconv import FloatType
from typeconv.floats import FORMATS

FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 4),
    "log": (np.log, 1),
    "log1p": (np.log1p, 2),
    "sin": (np.sin, 2.5),
    "cos": (np.cos, 2.5),
    "tan": (np.tan, 4),
    "tanh": (np.tanh, 6),
    "erf": (scipy.special.erf, 7),
    "erfc": (scipy.special.erfc, 7),
}


def any_floats(count):
    rng = np.random.default_rng(0)
    parts = (
        rng.integers(0, 2**32, count, np.uint32).view(np.float32),
        4 * rng.standard_normal(count, np.float32),
        np.arange(count, dtype=np.float32) * np.float32(np.pi / 2),
        np.array([-0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, 88.72, 88.73, -103.9], np.float32),
    )
    return np.concatenate(parts)


def apply(op, x, source, result):
    source, result = (f"tensor<{x.size}x{element}>" for element in (source, result))
    types = source if op.startswith("math") else f"{source} to {result}"
    text = (
        f"func.func @main(%x: {source}) -> {result} {{%y = {op} %x : {types} return %y : {result}}}"
    )
    return run_text(text, x, engine="native")[0]


def assert_identical(ours, exact):
    ours, exact = ours.astype(np.float64), exact.astype(np.float64)
    np.testing.assert_array_equal(ours, exact)
    np.testing.assert_array_equal(np.signbit(ours[exact == 0]), np.signbit(exact[exact == 0]))


@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_error_in_the_last_place(name):
    (function, bound), x = FUNCTIONS[name], any_floats(50_000)
    ours, exact = apply(f"math.{name}", x, "f32", "f32"), function(x.astype(np.float64))
    rounded = exact.astype(np.float32)
    is_special = ~np.isfinite(rounded) | (exact == 0)
    assert_identical(ours[is_special], rounded[is_special])
    assert (np.abs(ours - exact) / np.spacing(np.abs(rounded)))[~is_special].max() <= bound


NARROW = [name for name, format in FORMATS.items() if format.width < 32]


def every_value(name):
    type = FloatType(name)
    return np.arange(2**type.width, dtype=f"u{type.element_bytes}").view(dtype_of(type))


@pytest.mark.parametrize("name", NARROW)
@np.errstate(all="ignore")
def test_widening_every_value(name):
    x = every_value(name)
    assert_identical(apply("arith.extf", x, name, "f32"), x.astype(np.float32))


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("wide", ["f32", "f64"])
@np.errstate(all="ignore")
def test_rounding_at_and_around_every_tie(name, wide):
    dtype, format = dtype_of(FloatType(wide)), FORMATS[name]
    values = np.unique(every_value(name).astype(np.float64))[:: 1 if format.width < 16 else 7]
    values = np.concatenate(
        [values, values + np.spacing(values) * 2.0 ** (51 - format.mantissa_bits)]
    )
    ties = np.concatenate([values, (values[1:] + values[:-1]) / 2]).astype(dtype)
    x = np.concatenate(
        [ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), any_floats(300)], dtype=dtype
    )
    x = x[~np.isnan(x)] if np.isfinite(every_value(name).astype(np.float32)).all() else x
    expected = np.array([format.decode(format.encode(number)) for number in x.tolist()])
    assert_identical(apply("arith.truncf", x, wide, name), expected)
    if wide == "f32" and format.signed:
        assert_identical(expected, x.astype(ml_dtypes.finfo(dtype_of(FloatType(name))).dtype))
