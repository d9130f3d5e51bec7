import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg
from support import (
    LAPACK_CALL,
    assert_matches_symbolically,
    assert_text_matches,
    one_op,
    sample,
    tensor,
)

import hlo_frontend as hf
from hlo_frontend.testing import assert_matches_jax


def definite(dtype, *shape):
    root = sample(dtype, *shape, shape[-1])
    return root @ root.conj().swapaxes(-1, -2) + 4 * np.eye(shape[-1], dtype=dtype)


def direct(a):
    bands = a[..., 0], a[..., 1], a[..., 2]
    return (
        jnp.linalg.cholesky(a),
        jnp.linalg.inv(a),
        linalg.lu(a[..., 1:]),
        jnp.linalg.qr(a[..., 1:]),
        linalg.tridiagonal_solve(*bands, a),
    )


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_direct_routines_are_plain_ir(dtype, engine):
    a = definite(dtype, 2, 3, 4)
    report = hf.check(direct, a, engine=engine)
    assert (report.ok, report.notes) == (True, ())
    assert "linalg_ext.call" not in str(hf.lower(direct, a))


def test_symbolic_orders_and_batches(engine):
    def function(a):
        return (
            jnp.linalg.cholesky(a),
            jnp.linalg.solve(a, a[..., :1]),
            jnp.linalg.qr(a),
            jnp.linalg.eigh(a),
        )

    cases = [(definite("f", b, n),) for b, n in ((1, 1), (3, 5))]
    assert_matches_symbolically(function, ("b, n, n",), *cases, engine=engine)


def test_matrices_that_have_no_factorization(engine):
    a = np.array([[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[1, 3], [3, 1]], [[2, 0], [0, 2]]], "f")
    function = lambda a: (jnp.linalg.cholesky(a), linalg.lu(a), jnp.linalg.qr(a[1:]))  # noqa: E731
    assert_matches_jax(function, a, engine=engine)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_qr_neither_overflows_nor_underflows(scale, engine):
    assert_matches_jax(jnp.linalg.qr, sample("f", 4, 3) * np.float32(scale), engine=engine)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_iterative_routines_are_ops_of_their_own(dtype, engine):
    def function(a):
        return (
            jnp.linalg.svd(a[..., 1:]),
            jnp.linalg.eigh(a),
            linalg.eig(a + jnp.triu(a)),
            linalg.schur(a),
            linalg.hessenberg(a),
            linalg.tridiagonal(a),
        )

    a = definite(dtype, 2, 4)
    assert_matches_jax(function, a, engine=engine)
    assert "linalg_ext.svd vectors full" in str(hf.lower(function, a))


@pytest.mark.parametrize(
    ("left", "lower", "transpose"),
    list(itertools.product(["true", "false"], ["true", "false"], ["NO_TRANSPOSE", "ADJOINT"])),
)
def test_triangular_solve_reads_one_triangle(left, lower, transpose, engine):
    keep = np.tri(3, dtype=bool) if lower == "true" else np.tri(3, dtype=bool).T
    a, b = definite("F", 2, 3), sample("F", 2, 3, 3)
    attributes = f"""left_side = {left}, lower = {lower}, unit_diagonal = {left},
        transpose_a = #stablehlo<transpose {transpose}>"""
    text = one_op("stablehlo.triangular_solve", [a, b], tensor(b), attributes)
    assert_text_matches(text, np.where(keep, a, np.nan).astype("F"), b, engine=engine)


@pytest.mark.parametrize("lower", [True, False])
def test_the_cholesky_op(lower, engine):
    a = np.stack([definite("F", 3), -definite("F", 3)])
    text = one_op("stablehlo.cholesky", [a], tensor(a), f"lower = {str(lower).lower()}")
    [factors] = hf.lower(hf.parse(text)).compile(engine)(a)
    np.testing.assert_allclose(factors[0], np.linalg.cholesky(a[0], upper=not lower), atol=1e-5)
    assert np.isnan(factors[1]).all()


@pytest.mark.parametrize(("name", "vectors"), [("inference", 4), ("training", 2), ("grad", 3)])
def test_batch_normalization(name, vectors, engine):
    x = sample("f", 4, 3, 5)
    args = [
        x,
        *(abs(sample("f", 3, seed=i)) for i in range(vectors)),
        *[x[::-1] + 1] * (name == "grad"),
    ]
    results = [tensor(x), *["tensor<3xf32>"] * 2 * (name != "inference")]
    text = one_op(
        f"stablehlo.batch_norm_{name}", args, results, "epsilon = 0.01 : f32, feature_index = 1"
    )
    assert_text_matches(text, *args, engine=engine)


def test_saved_calls_of_lapack_run(engine):
    [values] = hf.lower(hf.parse(LAPACK_CALL)).compile(engine)(np.float32([[2, 0], [1, 2]]))
    np.testing.assert_allclose(values, [1, 3], rtol=1e-6)
