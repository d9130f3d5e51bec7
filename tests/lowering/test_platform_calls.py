"""Exports for a TPU or a GPU, against what JAX computes on the CPU."""

import re
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.lax import linalg as jax_linalg
from jax.experimental.sparse.linalg import spsolve
from jax.extend.random import threefry2x32_p
from jax.lax import linalg
from support import one_op, run_text, sample, tensor

import hlo_frontend as hf

pytestmark = pytest.mark.slow

SVD = linalg.SvdAlgorithm


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def export(function, platform, args, shapes=None):
    specs = jax.export.symbolic_args_specs(args, shapes) if shapes else args
    jitted = jax.jit(function)
    text = jitted.trace(*specs).lower(lowering_platforms=(platform,)).as_text()
    targets = set(re.findall(r'custom_call @"?([^"(]+)', text))
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in targets]
    exported = jax.export.export(jitted, platforms=[platform], disabled_checks=allowed)(*specs)
    return exported.mlir_module()


def assert_close(actual, expected):
    for got, wanted in zip(actual, jax.tree.leaves(expected), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        is_inexact = got.dtype.kind in "fc"
        tolerance = 200 * np.finfo(got.dtype).eps if is_inexact else 0
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def check(function, platform, target, *args, shapes=None, reference=None, **options):
    """Our results of the export, which must call `target`, are those of JAX on the CPU."""
    text = export(function, platform, args, shapes)
    assert f"{target}(" in text
    hf.lower(hf.parse(text), target="upstream")
    assert_close(run_text(text, *args, **options), jax.jit(reference or function)(*args))


def adjoint(a):
    return jnp.conj(jnp.swapaxes(a, -1, -2))


def eigh(a, **options):
    """Vectors are unique only up to a phase, which these products cancel."""
    v, w = linalg.eigh(a, symmetrize_input=False, **options)
    return w, (v * w[..., None, :]) @ adjoint(v), adjoint(v) @ v


def svd(a, algorithm=None, full=False):
    u, s, vh = linalg.svd(a, full_matrices=full, algorithm=algorithm)
    k = s.shape[-1]
    return s, (u[..., :k] * s[..., None, :]) @ vh[..., :k, :], adjoint(u) @ u, vh @ adjoint(vh)


def eig(a, left=True):
    w, *lefts, right = linalg.eig(a, compute_left_eigenvectors=left)
    errors = [a @ right - right * w[..., None, :]]
    errors += [adjoint(v) @ a - w[..., None] * adjoint(v) for v in lefts]
    return jnp.sort(w.real), jnp.sort(w.imag), errors, jnp.linalg.norm(right, axis=-2)


def cholesky(a):
    return jnp.linalg.cholesky(a @ adjoint(a) + jnp.eye(a.shape[-1], dtype=a.dtype))


def ormqr(a, **options):
    packed, scales = jnp.linalg.qr(a, mode="raw")
    return linalg.ormqr(packed.mT, scales, a, **options)


def tridiagonal_solve(a):
    return linalg.tridiagonal_solve(a[..., 0], a[..., 1] + 9, a[..., 2], a)


upper_eigh, pivoted_qr = partial(eigh, lower=False), partial(linalg.qr, pivoting=True)

CALLS = [
    ("tpu", "Qr", linalg.qr, "f", (5, 3), None),
    ("tpu", "Reflectors", linalg.qr, "D", (2, 3, 4), "b, 3, 4"),
    ("tpu", "LuDecomposition", linalg.lu, "F", (2, 1, 5, 3), None),
    ("tpu", "LuDecomposition", linalg.lu, "d", (2, 3, 5), "b, m, n"),
    ("tpu", "Eigh", eigh, "f", (4, 4), None),
    ("tpu", "Eigh", upper_eigh, "D", (2, 3, 3), "b, 3, 3"),
    ("cuda", "cusolver_getrf_ffi", linalg.lu, "d", (2, 2, 5, 3), "a, b, m, n"),
    ("rocm", "hip_lu_pivots_to_permutation", linalg.lu, "F", (4, 4), None),
    ("cuda", "cusolver_geqrf_ffi", linalg.qr, "F", (2, 5, 3), None),
    ("rocm", "hipsolver_orgqr_ffi", linalg.qr, "d", (4, 4), "n, n"),
    ("cuda", "cusolver_ormqr_ffi", partial(ormqr, left=False, transpose=True), "D", (3, 3), None),
    ("cuda", "cuhybrid_geqp3", pivoted_qr, "d", (2, 4, 3), None),
    ("rocm", "hipsolver_potrf_ffi", cholesky, "D", (2, 3, 3), "b, n, n"),
    ("cuda", "cusolver_syevd_ffi", eigh, "F", (2, 4, 4), None),
    ("rocm", "hipsolver_syevd_ffi", upper_eigh, "d", (4, 4), "n, n"),
    ("cuda", "cusolver_sytrd_ffi", partial(linalg.tridiagonal, lower=False), "D", (4, 4), None),
    ("rocm", "hipsolver_sytrd_ffi", linalg.tridiagonal, "f", (2, 4, 4), "b, 4, 4"),
    ("cuda", "cuhybrid_eig_real", eig, "d", (2, 4, 4), "b, 4, 4"),
    ("rocm", "hiphybrid_eig_comp", partial(eig, left=False), "F", (3, 3), None),
    ("cuda", "cusparse_gtsv2_ffi", tridiagonal_solve, "F", (2, 5, 3), "b, 5, 3"),
    ("rocm", "hipsparse_gtsv2_ffi", tridiagonal_solve, "d", (4, 3), None),
]


@pytest.mark.parametrize(("platform", "target", "function", "dtype", "shape", "symbolic"), CALLS)
def test_a_call_gives_what_the_cpu_gives(platform, target, function, dtype, shape, symbolic):
    check(function, platform, target, sample(dtype, *shape), shapes=symbolic and [symbolic])


@pytest.mark.parametrize(
    ("platform", "target", "algorithm", "full", "dtype", "shape", "symbolic"),
    [
        ("cuda", "gesvdj_ffi", None, False, "F", (2, 3, 5), "b, 3, 5"),
        ("cuda", "gesvdp_ffi", SVD.POLAR, False, "D", (5, 3), None),
        ("cuda", "gesvd_ffi", SVD.QR, False, "D", (2, 3, 5), None),
        ("cuda", "gesvd_ffi", SVD.QR, True, "f", (3, 5), None),
        ("rocm", "gesvd_ffi", None, True, "d", (5, 3), "n + 3, 3"),
        ("rocm", "gesdd_ffi", SVD.DIVIDE_AND_CONQUER, False, "F", (3, 4), None),
    ],
)
def test_each_kind_of_svd(platform, target, algorithm, full, dtype, shape, symbolic):
    def function(a, algorithm):
        return svd(a, algorithm, full), linalg.svd(a, compute_uv=False, algorithm=algorithm)

    on_gpu, on_cpu = (partial(function, algorithm=x) for x in (algorithm, None))
    a, shapes = sample(dtype, *shape), symbolic and [symbolic]
    check(on_gpu, platform, target, a, shapes=shapes, reference=on_cpu)


@pytest.mark.parametrize("dtype", "dF")
def test_geev_packs_conjugate_vectors(dtype, monkeypatch):
    versions = SimpleNamespace(cusolver_get_version=lambda: 11701)
    monkeypatch.setattr(jax_linalg, "cuda_versions", versions)
    a = sample(dtype, 2, 5, 5)
    assert np.linalg.eigvals(a).imag.any()
    check(partial(eig, left=False), "cuda", "cusolver_geev_ffi", a)


def test_oneapi_has_the_same_calls():
    a = sample("f", 4, 4)
    text = export(linalg.lu, "cuda", [a]).replace("@cu", "@oneapi")
    assert_close(run_text(text, a), linalg.lu(a))


def test_threefry(engine):
    words = [sample("I", *shape, seed=i) for i, shape in enumerate([(), (), (2, 3), (2, 3)])]
    before = jax.config.jax_threefry_gpu_kernel_lowering
    jax.config.update("jax_threefry_gpu_kernel_lowering", True)
    try:
        shapes = [None, None, "n, 3", "n, 3"]
        check(threefry2x32_p.bind, "cuda", "threefry2x32_ffi", *words, shapes=shapes, engine=engine)
    finally:
        jax.config.update("jax_threefry_gpu_kernel_lowering", before)


@pytest.mark.parametrize("scale", [1, 1e30, 0])
def test_cholesky_update(scale):
    def function(r, w):
        return linalg.cholesky_update(r * scale, w * scale) / (scale or 1)

    r, w = np.triu(sample("f", 4, 4)), sample("f", 4, seed=1)
    check(function, "cuda", "cu_cholesky_update_ffi", r, w)


def test_symmetric_product():
    function = partial(linalg.symmetric_product, alpha=2.0, beta=-0.5)
    check(function, "cuda", "syrk_ffi", sample("d", 2, 3, 4), sample("d", 2, 3, 3))


@pytest.mark.parametrize(("dtype", "shapes"), [("f", None), ("D", ["k", "k", "n + 1", "n"])])
def test_sparse_solve(dtype, shapes, engine):
    """The first row has one column twice, and a zero on the diagonal."""
    data, rhs = sample(dtype, 6), sample(dtype, 3, seed=1)
    columns, starts = np.int32([1, 1, 0, 2, 2, 1]), np.int32([0, 2, 4, 6])
    text = export(spsolve, "cuda", [data, columns, starts, rhs], shapes)
    program = hf.lower(hf.parse(text), target="upstream").compile(engine)
    dense = np.zeros((3, 3), dtype)
    np.add.at(dense, ([0, 0, 1, 1, 2, 2], columns), data)
    assert_close(program(data, columns, starts, rhs), [np.linalg.solve(dense, rhs)])
    assert np.isnan(program(0 * data, columns, starts, rhs)).all()
    for broken in (columns + 1, starts), (columns - 1, starts), (columns, starts + 1):
        with pytest.raises(hf.Error, match="needs a square matrix in CSR form"):
            program(data, *broken, rhs)


def test_failures_give_nan_as_on_the_cpu():
    check(jnp.linalg.cholesky, "cuda", "potrf_ffi", np.float32([np.eye(2), -np.eye(2)]))
    bands = np.zeros((3, 4), "f")
    check(linalg.tridiagonal_solve, "cuda", "gtsv2_ffi", *bands, np.ones((4, 1), "f"))


def call(target, args, results, attributes=""):
    results = [x if isinstance(x, str) else tensor(x) for x in results]
    attributes = f'call_target_name = "{target}"{attributes and ", "}{attributes}'
    return one_op("stablehlo.custom_call", args, results, attributes)


@pytest.mark.parametrize(("lower", "dtype"), [(1, "f"), (0, "D")])
def test_unsorted_eigh_leaves_padding_in_place(lower, dtype, engine):
    """JAX's eigh of over 256 rows cuts such results to size, singular blocks included."""
    a, x = np.zeros((2, 6, 6), dtype), sample(dtype, 4, 2)
    a[0, :4, :4] = x @ x.conj().T
    a[1, ::2, ::2], a[1, 1, 1] = -x[:3] @ x[:3].conj().T, 7
    is_read = np.tri(6, dtype=bool) if lower else np.tri(6, dtype=bool).T
    text = call("Eigh", [a], [a, a[:, 0].real], f'backend_config = "{lower},0,100,1e-6"')
    v, w = run_text(text, np.where(is_read, a, np.nan), engine=engine, target="upstream")
    assert_close([(v * w[:, None]) @ v.conj().mT], [a])
    assert_close([v.conj().mT @ v], [np.array([np.eye(6)] * 2, dtype)])
    np.testing.assert_array_equal(v[0, :, 4:], np.eye(6)[:, 4:])
    np.testing.assert_array_equal(v[1, :, 1::2], np.eye(6)[:, 1::2])
    np.testing.assert_array_equal(w[1, 1::2], [7, 0, 0])


def test_a_pivot_out_of_range_swaps_nothing(engine):
    pivots = np.int32([2, -1, 4, 0])
    text = call("cu_lu_pivots_to_permutation", [pivots], [pivots])
    np.testing.assert_array_equal(run_text(text, pivots, engine=engine)[0], [3, 1, 0, 2])


A, WIDE, V, ONE = sample("f", 3, 3), sample("f", 2, 3), sample("f", 3), sample("f")
INTS, INFO, WORDS, Z = sample("i", 3), sample("i"), sample("I", 3), sample("F", 3, 3)
SVD_RESULTS = [A, V, A, A, INFO]


def config(*switched_on, off=""):
    flags = [f"{x} = true" for x in switched_on] + [f"{x} = false" for x in off.split()]
    return f"mhlo.backend_config = {{{', '.join(flags)}}}"


def layouts(order, results):
    matrix, vector = f"dense<{order}> : tensor<2xindex>", "dense<0> : tensor<1xindex>"
    by_rank = ["dense<> : tensor<0xindex>", vector, matrix]
    listed = ", ".join(by_rank[x.ndim] for x in results)
    return f"operand_layouts = [{matrix}], result_layouts = [{listed}]"


def gesvd(name, order, *flags, off=""):
    attributes = f"{config('compute_uv', 'full_matrices', *flags, off=off)}, "
    return call(name, [A], SVD_RESULTS, attributes + layouts(order, SVD_RESULTS))


REFUSED = [
    (call("Eigh", [A], [A, V], 'backend_config = "1,100"'), "needs the backend_config"),
    (call("Eigh", [WIDE], [A, V], 'backend_config = "1,1,100,1e-6"'), "square"),
    (call("Qr", [V], [V, V]), "needs matrices"),
    (call("LuDecomposition", [A], [A, INTS, INTS[:2]]), "not the declared"),
    (call("ProductOfElementaryHouseholderReflectors", [WIDE, V], [WIDE]), "cannot apply"),
    (call("cusolver_potrf_ffi", [A], [A, INFO]), "needs the option 'lower'"),
    (call("cusolver_geqrf_ffi", [A], [A, V], layouts([1, 0], [A, V])), r"layout \[0, 1\]"),
    (gesvd("cusolver_gesvd_ffi", [0, 1], "transposed"), r"layout \[1, 0\]"),
    (gesvd("cusolver_gesvd_ffi", [1, 0], off="transposed"), r"layout \[0, 1\]"),
    (gesvd("hipsolver_gesdd_ffi", [1, 0], "transposed"), "cannot be transposed"),
    (call("cusolver_geev_ffi", [A], SVD_RESULTS, config("left", "right")), "no left eigenvectors"),
    (call("cuhybrid_eig_comp", [A], [Z[0], Z, Z, INFO], config("left", "right")), "needs complex"),
    (call("cuhybrid_eig_real", [WIDE], [V, V, Z, Z, INFO], config("left", "right")), "square"),
    (call("cusolver_syrk_ffi", [WIDE, A, ONE, ONE], [A], config(off="transpose")), "cannot add"),
    (call("cusparse_gtsv2_ffi", [V, V, V, WIDE], [WIDE]), "cannot solve"),
    (call("cusolver_csrlsvqr_ffi", [V, INTS, INTS, V], [V]), "a row for each unknown"),
    (call("cu_lu_pivots_to_permutation", [INTS], [INTS[:2]]), "cannot make"),
    (call("cu_lu_pivots_to_permutation", [V], [INTS]), "needs vectors of i32"),
    (call("cu_cholesky_update_ffi", [A, V[:2]], [A, V[:2]]), "cannot add"),
    (call("cu_threefry2x32_ffi", [INTS] * 4, [INTS] * 2), "needs operands of ui32"),
    (call("cu_threefry2x32_ffi", [*[WORDS] * 3, WORDS[:2]], [WORDS] * 2), "shape"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[x for _, x in REFUSED])
def test_a_call_that_no_kernel_takes_is_refused(text, message):
    with pytest.raises(hf.Error, match=f"error: .*{message}"):
        hf.lower(hf.parse(text))


def test_sizes_that_only_the_run_knows_are_checked(engine):
    text = call("cu_cholesky_update_ffi", [A, V], [A, V]).replace("<3xf32", "<?xf32")
    with pytest.raises(hf.Error, match="cannot add"):
        run_text(text, A, V[:2], engine=engine)
