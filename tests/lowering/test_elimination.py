"""Cholesky, LU, QR and the solvers, on sizes below and above those of their blocks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hard_matrices import adjoint, assert_as_good_as_lapack, off_identity
from jax.lax import linalg
from support import sample

import hlo_frontend as hf

pytestmark = pytest.mark.slow

FORMS = [("float32", "linalg-ext"), ("complex128", "upstream")]
SQUARES = [(n, n) for n in (1, 3, 7, 65)]


@pytest.fixture(autouse=True)
def wide_floats():
    with jax.enable_x64():
        yield


def definite(a):
    """With the eigenvalues of a matrix's Gram matrix, but none lost to rounding."""
    a = a / jnp.maximum(jnp.abs(a).max((-2, -1), keepdims=True), jnp.finfo(a.dtype).tiny)
    shift = 20 * jnp.finfo(a.dtype).eps * (1 + jnp.abs(a).sum((-2, -1), keepdims=True))
    return a @ adjoint(a) + shift * jnp.eye(a.shape[-1], dtype=a.dtype)


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_cholesky(dtype, target):
    def function(a):
        given = definite(a)
        return given, linalg.cholesky(given, symmetrize_input=False)

    def residuals(_, given, factor, unit):
        return [np.tril(factor @ adjoint(factor) - given) / np.abs(given).max()]

    assert_as_good_as_lapack(function, residuals, dtype, "b, n, n", SQUARES, target)


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_lu(dtype, target):
    def residuals(a, factors, _, order, unit):
        lower = np.tril(factors, -1) + np.eye(len(a))
        assert (np.abs(lower) < 1.5).all()
        return [(lower @ np.triu(factors) - a[order.real.astype(int)]) / unit]

    assert_as_good_as_lapack(linalg.lu, residuals, dtype, "b, n, n", SQUARES, target)


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_qr(dtype, target):
    def residuals(a, q, r, unit):
        return (q @ r - a) / unit, off_identity(q)

    assert_as_good_as_lapack(linalg.qr, residuals, dtype, "b, n, n", SQUARES, target)


@pytest.mark.parametrize(("dtype", "target"), FORMS)
def test_solves(dtype, target):
    def function(a):
        size = jnp.abs(a).max((-2, -1), keepdims=True)
        size = jnp.where(size > 0, size, 1)
        system = a / size + jnp.eye(a.shape[-1], dtype=a.dtype)  # hard, but no solution overflows
        system = jnp.where(jnp.eye(a.shape[-1], dtype=bool) & (abs(system) < 0.5), 1, system)
        rhs = jnp.ones_like(a)
        steps = [jnp.arange(a.shape[-1]) + k for k in (-1, 0, 1)]
        bands = [system.at[:, steps[1], x].get(mode="clip") for x in steps]
        return (
            system,
            linalg.triangular_solve(system, rhs, left_side=True, lower=True),
            linalg.triangular_solve(system, rhs, left_side=True),
            linalg.tridiagonal_solve(bands[0], bands[1] * 3, bands[2], rhs),
        )

    def residuals(_, system, *solutions):
        band = np.triu(np.tril(system, 1), -1) + 2 * np.diag(system.diagonal())
        pairs = zip((np.tril(system), np.triu(system), band), solutions[:-1], strict=True)
        return [(a @ x - 1) / np.abs(x).max() for a, x in pairs]

    assert_as_good_as_lapack(function, residuals, dtype, "b, n, n", SQUARES, target)


def unique_ones(a):
    m, n = a.shape[-2:]
    square = a[..., : min(m, n), : min(m, n)] / min(m, n) + jnp.eye(min(m, n))
    return (
        linalg.lu(a),
        jnp.linalg.qr(a, mode="raw"),
        jnp.linalg.qr(a, mode="complete"),
        linalg.cholesky(square @ adjoint(square)),
        linalg.triangular_solve(square, a[..., : min(m, n), :], left_side=True),
        linalg.triangular_solve(square, square[..., :3, :], lower=True, unit_diagonal=True),
    )


@pytest.mark.parametrize(
    ("dtype", "shape", "target", "engine"),
    [
        ("float64", (2, 150, 140), "linalg-ext", "native"),
        ("float64", (128, 192), "linalg-ext", "native"),
        ("float64", (300, 20), "linalg-ext", "native"),
        ("complex128", (70, 90), "linalg-ext", "native"),
        ("complex128", (2, 9, 5), "linalg-ext", "numpy"),
        ("float64", (2, 70, 66), "upstream", "native"),
    ],
)
def test_pivots_and_signs_are_those_of_lapack(dtype, shape, target, engine):
    a = sample(dtype, *shape)
    ours = hf.lower(unique_ones, a, target=target).compile(engine=engine)(a)
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(unique_ones(a)), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-10)


def test_a_large_matrix_reads_one_triangle_and_fails_alone():
    def function(a):
        solution = linalg.triangular_solve(a[0], np.ones((100, 9)), left_side=True, lower=True)
        return linalg.cholesky(a, symmetrize_input=False), solution

    a = np.where(np.tri(100), sample("float64", 2, 100, 100) / 100 + np.eye(100), np.nan)
    a[1, 80, 80] = -1
    factors, solution = hf.lower(function, a).compile()(a)
    assert np.isnan(factors[1][np.tril_indices(100)]).all()
    assert np.isfinite(factors[0]).all()
    for ours, theirs in zip((factors, solution), function(a), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
