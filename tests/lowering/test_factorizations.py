"""Our own algorithms, judged by their equations on hard matrices, against LAPACK's residuals."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hard_matrices import adjoint, assert_as_good_as_lapack, off_identity
from jax.lax import linalg
from support import sample

import hlo_frontend as hf

pytestmark = pytest.mark.slow

DTYPES = ["float32", "complex64", "float64", "complex128"]
SIDES = [1, 2, 3, 4, 7, 24]


@pytest.fixture(autouse=True)
def wide_floats():
    with jax.enable_x64():
        yield


SQUARES = [(n, n) for n in SIDES]
OBLONGS = [*SQUARES, (1, 5), (5, 1), (9, 4), (4, 9)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_eigh(dtype):
    lower = dtype.endswith("64")

    def residuals(a, v, w, unit):
        half = np.tril(a, -1) if lower else np.triu(a, 1)
        hermitian = half + adjoint(half) + np.diag(a.diagonal().real)
        assert (np.diff(w.real) >= 0).all()
        return (hermitian @ v - v * w) / unit, off_identity(v)

    def function(a):
        return linalg.eigh(a, lower=lower, symmetrize_input=False)

    assert_as_good_as_lapack(function, residuals, dtype, "b, n, n", SQUARES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_svd(dtype):
    def residuals(a, u, s, vh, unit):
        assert (np.diff([*s.real, 0]) <= 0).all()
        product = u[:, : len(s)] * s @ vh[: len(s)]
        return (product - a) / unit, off_identity(u), off_identity(vh.T)

    def function(a):
        return linalg.svd(a, full_matrices=dtype.endswith("64"))

    assert_as_good_as_lapack(function, residuals, dtype, "b, m, n", OBLONGS)


@pytest.mark.parametrize("dtype", DTYPES)
def test_schur(dtype):
    def residuals(a, t, z, unit):
        blocks = np.flatnonzero(t.diagonal(-1))
        assert not np.tril(t, -1 if "complex" in dtype else -2).any()
        assert (np.diff(blocks) > 1).all()
        for i in blocks:
            assert t[i, i] == t[i + 1, i + 1]
            assert (t[i, i + 1] * t[i + 1, i]).real < 0
        return (z @ t @ adjoint(z) - a) / unit, off_identity(z)

    assert_as_good_as_lapack(linalg.schur, residuals, dtype, "b, n, n", SQUARES)


@pytest.mark.parametrize("dtype", DTYPES)
def test_eig(dtype):
    def residuals(a, w, left, right, unit):
        lengths = (np.abs([left, right]) ** 2).sum(1)
        sides = a @ right - right * w, adjoint(a) @ left - left * w.conj()
        return *(x / unit for x in sides), (w.sum() - a.trace()) / unit / len(a), lengths - 1

    assert_as_good_as_lapack(linalg.eig, residuals, dtype, "b, n, n", SQUARES)


@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_pivoted_qr(dtype):
    def residuals(a, q, r, order, unit):
        growth = np.diff(np.abs(r.diagonal())).clip(0)
        return (q @ r - a[:, order.real.astype(int)]) / unit, off_identity(q), growth / unit

    def function(a):
        return linalg.qr(a, pivoting=True)

    assert_as_good_as_lapack(function, residuals, dtype, "b, n, n", SQUARES)


def unique_ones(a):
    packed, scales = (x[..., :3] for x in linalg.hessenberg(a))
    return (
        linalg.hessenberg(a),
        [linalg.tridiagonal(a, lower=lower) for lower in (True, False)],
        [linalg.qr(x, pivoting=True) for x in (a[..., 1:], a[..., 1:, :])],
        [
            linalg.ormqr(packed, scales, a, left=left, transpose=transpose)
            for left in (True, False)
            for transpose in (True, False)
        ],
        jnp.linalg.eigvalsh(a),
        jnp.linalg.svdvals(a[..., 2:]),
        jnp.sort(jnp.abs(jnp.linalg.eigvals(a))),
    )


def assert_close(ours, theirs):
    for x, y in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-11)


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
@pytest.mark.parametrize("dtype", DTYPES[2:])
def test_pivots_and_signs_are_those_of_lapack(dtype, target):
    a = sample(dtype, 2, 1, 5, 5)
    assert_close(hf.lower(unique_ones, a, target=target).compile()(a), unique_ones(a))


def test_the_printed_ops_read_back_and_run_on_numpy():
    a = sample("float64", 4, 4)
    text = str(hf.lower(unique_ones, a))
    assert "linalg_ext.call" not in text
    assert_close(hf.lower(hf.parse(text)).compile(engine="numpy")(a), unique_ones(a))


def test_a_library_needs_no_lapack(tmp_path):
    a = sample("float64", 3, 4, 4)
    hf.lower(unique_ones, a).compile_to(tmp_path / "algebra.so")
    assert_close(hf.load_program(tmp_path / "algebra.so")(a), unique_ones(a))


def test_many_small_matrices_are_shared_among_the_threads():
    a = sample("float64", 3000, 3, 3)
    assert_close(hf.lower(jnp.linalg.svdvals, a).compile()(a), jnp.linalg.svdvals(a))


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
def test_a_matrix_that_is_not_finite_gives_nan_and_leaves_the_others_alone(target):
    def function(a):
        return jnp.linalg.eigvalsh(a), jnp.linalg.svdvals(a), linalg.schur(a)[0]

    a = sample("float32", 3, 4, 4)
    a[0, 2, 1], a[2, 3, 3] = np.nan, np.inf
    for result in hf.lower(function, a, target=target).compile()(a):
        assert np.isnan(result[::2]).all()
        assert np.isfinite(result[1]).all()


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
def test_the_other_triangle_is_not_read(target):
    def function(a):
        return jnp.linalg.eigvalsh(a, symmetrize_input=False), linalg.tridiagonal(a)

    a = np.where(np.tri(4), sample("float64", 4, 4), np.nan)
    assert_close(hf.lower(function, a, target=target).compile()(a), function(a))


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
def test_empty_matrices(target):
    def function(a):
        none = a[:0, :0]
        return (
            linalg.ormqr(a[:, :0], a[0, :0], a),
            linalg.eigh(none),
            linalg.eig(none),
            linalg.schur(none),
            linalg.svd(a[:0]),
            linalg.svd(a[None][:0]),
        )

    a = sample("float64", 2, 2)
    assert_close(hf.lower(function, a, target=target).compile()(a), function(a))


def test_balancing_finds_the_roots_of_a_badly_scaled_polynomial():
    roots = 10.0 ** np.arange(-3, 4)
    a = scipy.linalg.companion(np.poly(roots)).astype("float32")
    found = hf.lower(jnp.linalg.eigvals, a, target="upstream").compile()(a)
    np.testing.assert_allclose(np.sort(found), roots, rtol=1e-4)
