"""Real and complex functions, against values that SciPy and NumPy compute in f64."""

import math

import jax
import numpy as np
import pytest
import scipy.special as sp
from jax import lax
from support import assert_text_matches, one_op, run_text, sample, tensor

from hlo_frontend.testing import assert_matches_jax

WIDE = np.geomspace(1e-30, 1e30, 61)
UNIT = np.concatenate([np.linspace(-0.999, 0.999, 41), [1e-20, 1 - 1e-7]])
MODERATE = np.concatenate([np.arange(-20.3, 60, 0.875), [1e-5, -1e-5]])
REAL = {
    "asin": (np.arcsin, UNIT),
    "acos": (np.arccos, UNIT),
    "atanh": (np.arctanh, UNIT),
    "erf_inv": (sp.erfinv, np.append(UNIT, [1 - 2.0**-40, -1, 1, 2])),
    "atan": (np.arctan, WIDE),
    "asinh": (np.arcsinh, -WIDE),
    "acosh": (np.arccosh, np.append(1 + WIDE, 0.5)),
    "sinh": (np.sinh, np.append(MODERATE, 89.2)),
    "cosh": (np.cosh, np.append(MODERATE, -89.2)),
    "erfc": (np.vectorize(math.erfc), MODERATE / 7),
    "bessel_i1e": (sp.i1e, MODERATE),
    "lgamma": (sp.gammaln, np.concatenate([MODERATE, WIDE, [0, -3, 1, 2]])),
    "digamma": (sp.digamma, np.concatenate([MODERATE, WIDE])),
}


def apply(name, *args, engine):
    return run_text(one_op(name, args, tensor(args[0])), *args, engine=engine)[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REAL)
def test_real_functions(name, dtype, engine):
    reference, points = REAL[name]
    x, epsilon = points.astype(dtype), np.finfo(dtype).eps
    with np.errstate(all="ignore"):
        expected = reference(x.astype(np.float64))
    near_roots = 64 * epsilon if "gamma" in name else 0
    np.testing.assert_allclose(
        apply(f"chlo.{name}", x, engine=engine), expected, 16 * epsilon, near_roots
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_zeta_and_polygamma(dtype, engine):
    n, x = (
        np.ravel(grid).astype(dtype) for grid in np.meshgrid([0, 1, 2, 5, 9], [0.1, 1, 7.5, 300])
    )
    wide, rtol = (n.astype(int), x.astype(float)), 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(
        apply("chlo.polygamma", n, x, engine=engine), sp.polygamma(*wide), rtol
    )
    expected = sp.zeta(wide[0] + 1.5, wide[1])
    np.testing.assert_allclose(apply("chlo.zeta", n + 1.5, x, engine=engine), expected, rtol)


SIDES = np.array([1e-25, 1e-3, 0.6, 1, 3, 1e4, 1e25, 3e38])
PLANE = np.ravel(np.concatenate([SIDES, -SIDES])[:, None] + 1j * np.concatenate([SIDES, -SIDES]))
NEAR = PLANE[np.abs(PLANE) < 10]
COMPLEX = {
    "stablehlo.sqrt": (np.sqrt, PLANE),
    "stablehlo.rsqrt": (lambda z: 1 / np.sqrt(z), PLANE),
    "stablehlo.cbrt": (lambda z: z ** (1 / 3), PLANE),
    "stablehlo.log": (np.log, np.append(PLANE, 0.6 + 0.8j)),
    "stablehlo.log2": (np.log2, PLANE),
    "stablehlo.log_plus_one": (sp.log1p, PLANE),
    "stablehlo.exponential": (np.exp, np.append(NEAR, 89 + 0.8j)),
    "stablehlo.exp2": (np.exp2, NEAR),
    "stablehlo.exponential_minus_one": (sp.expm1, NEAR),
    "stablehlo.logistic": (lambda z: 1 / (1 + np.exp(-z)), NEAR),
    "stablehlo.sine": (np.sin, NEAR),
    "stablehlo.cosine": (np.cos, NEAR),
    "stablehlo.tan": (np.tan, np.append(NEAR, 1 + 200j)),
    "stablehlo.tanh": (np.tanh, np.append(NEAR, -200 + 1j)),
    "chlo.sinh": (np.sinh, NEAR),
    "chlo.cosh": (np.cosh, NEAR),
    **{
        f"chlo.a{x}": (getattr(np, f"arc{x}"), PLANE)
        for x in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}


@pytest.mark.parametrize("name", COMPLEX)
def test_complex_functions_keep_their_branches_and_do_not_overflow(name, engine):
    reference, points = COMPLEX[name]
    z = points.astype(np.complex64)
    np.testing.assert_allclose(
        apply(name, z, engine=engine), reference(z.astype(complex)), 2e-6, 1e-44
    )


def test_complex_powers_and_angles(engine):
    z = np.append(sample("F", 6), np.array([0, 0, 1, -4], "F"))
    w = np.append(sample("F", 6, seed=1), np.array([0, 2, 3j, 0.5], "F"))
    assert_matches_jax(lambda z, w: (lax.pow(z, w), lax.atan2(z[:6], w[:6])), z, w, engine=engine)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_functions_of_the_bits_are_exact(dtype, engine):
    x = np.array([0, -0.0, 1, -1.37, 250, 6e4, 1e-3, np.inf, -np.inf, np.nan], dtype)
    assert_matches_jax(
        lambda x, y: [
            lax.bitcast_convert_type(lax.nextafter(x[:9, None], y[None, :9]), "uint8"),
            *(lax.reduce_precision(x, *format) for format in ((4, 3), (5, 1), (8, 23), (2, 9))),
        ],
        x,
        np.append(x[2:9], [3, 4, 5]).astype(dtype),
        engine=engine,
        rtol=0,
    )


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_the_high_half_of_a_product(dtype, engine):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min // 3, 0, 1, limits.max // 7, limits.max]
    a, b = (np.array(x, dtype) for x in (values * 6, sorted(values * 6)))
    expected = [int(x) * int(y) >> limits.bits for x, y in zip(a, b, strict=True)]
    assert apply("chlo.mulhi", a, b, engine=engine).tolist() == expected


@pytest.mark.parametrize(
    ("source", "target"),
    [("uint8", "float32"), ("float64", "int16"), ("int4", "uint8"), ("int8", "uint4")],
)
def test_bitcasts_between_widths(source, target, engine):
    ratio = max(1, jax.dtypes.itemsize_bits(target) // jax.dtypes.itemsize_bits(source))
    x = sample(source, 5, *[ratio] * (ratio > 1))
    with jax.enable_x64():
        assert_matches_jax(
            lambda x: lax.bitcast_convert_type(x, target),
            x,
            engine=engine,
            also=["symbolic"],
            rtol=0,
        )


def test_bitcasts_between_complex_widths(engine):
    z = sample("complex128", 3)
    [halves] = run_text(
        one_op("stablehlo.bitcast_convert", [z], "tensor<3x2xcomplex<f32>>"), z, engine=engine
    )
    [back] = run_text(
        one_op("stablehlo.bitcast_convert", [halves], tensor(z)), halves, engine=engine
    )
    assert halves.tobytes() == back.tobytes() == z.tobytes()


@pytest.mark.parametrize("name", ["is_inf", "is_pos_inf", "is_neg_inf"])
def test_tests_for_infinity(name, engine):
    x = np.array([1, np.inf, -np.inf, np.nan], "f")
    assert_text_matches(one_op(f"chlo.{name}", [x], "tensor<4xi1>"), x, engine=engine)


def test_the_kernel_of_asin(engine):
    kernel = apply("chlo._asin_acos_kernel", z := sample("F", 6), engine=engine)
    found = np.arctan2(z.real, kernel.real) + 1j * np.copysign(kernel.imag, z.imag)
    np.testing.assert_allclose(found, np.arcsin(z), 2e-6)


def test_corners_at_which_xla_decides(engine):
    def function(z, w):
        return jax.nn.log1mexp(z), lax.pow(z[:1], w)

    assert_matches_jax(
        function, np.complex64([0, 1]), np.complex64([2, 2 + 1j, -1, 1j]), engine=engine
    )


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_poles_and_limits_are_those_of_the_installed_jax(dtype, engine):
    def function(n, x):
        return lax.digamma(x), lax.lgamma(x), lax.polygamma(n, x), lax.zeta(n, x)

    orders = [-1, 0, 0.5, 1, 2, 2.5, 3, np.inf, np.nan]
    points = [0.0, -0.0, -1, -2, 1, np.inf, -np.inf, np.nan]
    n, x = (np.ravel(grid).astype(dtype) for grid in np.meshgrid(orders, points))
    assert_matches_jax(function, n, x, engine=engine, also=["lower"])


def test_the_digamma_kernel_reads_the_sign_of_zero(engine):
    x = np.float32([0.0, -0.0, -1, 2])
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.custom_call @cpu_digamma_ffi(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    np.testing.assert_allclose(run_text(text, x, engine=engine)[0], sp.digamma(x), 1e-5)
