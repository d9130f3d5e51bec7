"""Our output, compiled and run by stock MLIR and by IREE, gives JAX's results."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from edge_cases import CASES
from jax import lax
from oracles import mlir_opt
from outside import assert_runs, with_iree, with_stock_mlir
from support import one_op, sample
from workloads import ATOL, RTOL, WORKLOADS

import hlo_frontend as hf

pytestmark = pytest.mark.oracle
tools = pytest.mark.parametrize("through", [with_stock_mlir, with_iree], ids=["mlir", "iree"])
REWRITTEN = (
    "argsort_bool|top_k|scatter_window|update_slice|empty_axis|max_min|pow_and|nested_random|swaps"
)
X, INDICES = sample(np.float32, 5, 12), np.array([4, 9, 0, 4, -8], np.int32)


def everything(x, i):
    first, second = lax.sort((x > 0, x), num_keys=1)
    scattered = x.at[i].add(x), x.at[:, i].max(1.0), (x > 0).at[i].set(True)
    scans = x.cumsum(1), lax.cummax(x, 0, reverse=True)
    return first, second, lax.top_k(x, 3), scattered, scans, jnp.fft.irfft(jnp.fft.rfft(x)), x


@tools
@pytest.mark.parametrize("shapes", [None, ("n, 12", "n")], ids=["static", "dynamic"])
def test_every_expansion(through, shapes):
    assert_runs(through, everything, (X, INDICES), shapes)


def spectra(x):
    values, vectors = jnp.linalg.eigh(x @ x.T)
    return vectors * jnp.sqrt(values) @ vectors.T, jnp.linalg.pinv(x)


@tools
@pytest.mark.parametrize("shapes", [None, ("n, n",)], ids=["static", "dynamic"])
def test_eigh_and_svd(through, shapes):
    assert_runs(through, spectra, (X[:, :5],), shapes)


def test_eig():
    def function(x):
        values, vectors = jnp.linalg.eig(x)
        return (vectors * jnp.exp(values) @ jnp.linalg.inv(vectors)).real

    assert_runs(with_stock_mlir, function, (X[:, :5],))


@tools
@pytest.mark.parametrize("name", [name for name in CASES if re.search(REWRITTEN, name)])
def test_edge_cases(through, name):
    with jax.enable_x64(name.endswith("_x64")):
        assert_runs(through, *CASES[name]())


@tools
@pytest.mark.parametrize("name", ["sort_argsort", "message_passing"])
def test_workloads(through, name):
    assert_runs(through, *WORKLOADS[name](), rtol=RTOL, atol=ATOL)


@tools
def test_a_long_sum_stays_accurate(through):
    assert_runs(through, jnp.sum, (np.full(3_000_017, 0.1, np.float32),), rtol=3e-5)


@tools
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 3e-5), (np.float64, 1e-12)])
def test_functions_on_their_whole_domain(through, dtype, rtol):
    sizes = [0, 1e-30, 1e-5, 0.3, 0.5, 1, 2, 3, 5.5, 7.3, 12345.678, 1e10, 1e30, np.inf]
    line = np.array([*sizes, *np.negative(np.array(sizes, float)), np.nan], dtype)
    unary = lax.sin, lax.cos, lax.tan, lax.cbrt, lax.expm1, lax.log1p, lax.erf, lax.erfc

    def functions(x):
        return [f(x) for f in unary], x[:, None] ** x, jnp.arctan2(x[:, None], x)

    with jax.enable_x64(True):
        assert_runs(through, functions, (line,), rtol=rtol, atol=float(np.finfo(dtype).tiny))


@tools
def test_eight_bit_floats(through):
    def rounded(x):
        kinds = jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.float8_e4m3fnuz
        squares = [(x.astype(kind) * x.astype(kind)).astype(x.dtype) for kind in kinds]
        row = x[0].astype(jnp.float8_e5m2)
        return squares, lax.dot(row, row, preferred_element_type=x.dtype)

    assert_runs(through, rounded, (X,), rtol=0, atol=0)


@tools
def test_loops_that_carry_equal_types(through):
    def function(x):
        rows = lax.scan(lambda total, row: (total + row, (total, -row)), x[0], x)
        return lax.sort((x, -x), 0), rows

    assert_runs(through, function, (X,))


@tools
def test_reshapes_into_several_dynamic_sizes_and_empty_transforms(through):
    def function(x):
        return x.reshape(x.shape[::-1]) + 1, jnp.fft.rfft(jnp.zeros((0, 5)))

    assert_runs(through, function, (X,), ("n, m",))


@tools
def test_one_window_that_leaves_part_of_its_input_unread(through):
    def pooled(x):
        return lax.reduce_window(x, -np.inf, lax.max, (3, 1), (3, 1), "VALID").sum()

    assert_runs(through, jax.grad(pooled), (X,))


@tools
def test_a_scatter_whose_indices_have_no_coordinates(through):
    def function(x):
        numbers = lax.ScatterDimensionNumbers((1, 2), (), ())
        thrice = lax.scatter_add(x, jnp.zeros((3, 0), int), jnp.stack([x[:2, :2]] * 3), numbers)
        return x.at[...].add(x * 2), x.at[:].max(1.0), x[0, 0].at[()].mul(3.0), thrice

    assert_runs(through, function, (X,))


@tools
def test_a_returned_window_of_dynamic_rows(through):
    def function(x):
        return lax.slice_in_dim(x * 2, 0, x.shape[1] - 1, axis=1)

    assert_runs(through, function, (X,), ("n, m",))


@tools
def test_an_update_leaves_other_names_of_its_input_alone(through):
    def function(x, k):
        a, b, c = x + 1, x + 2, x + 3
        chosen = lax.cond(k < 0, lambda v: v * 2, lambda v: v, a).at[k].set(0.0) + a
        looped = lax.fori_loop(0, k - 1, lambda _, v: v * 2, b).at[k].set(0.0) + b
        return chosen, looped, c.at[k].set(0.0)[:2] + c[:2]

    assert_runs(through, function, (X, np.int32(1)))


@tools
def test_an_update_that_overlaps_its_source(through):
    def function(x):
        return lax.dynamic_update_slice(x * 2, (x * 2)[:-1], (1, 0))

    np.testing.assert_array_equal(jax.jit(function)(X)[1:], X[:-1] * 2)
    assert_runs(through, function, (X,))


def test_bufferizing_leaves_no_copy_in_a_loop():
    text = hf.lower(everything, X, INDICES, target="upstream")
    bufferized = mlir_opt(text, "--one-shot-bufferize=bufferize-function-boundaries")
    assert "scf.while" in bufferized
    assert re.findall(r"^ {6,}.*memref\.(?:copy|alloc).*", bufferized, re.M) == []


@tools
@pytest.mark.parametrize("shapes", [None, ("n, 300", "5")], ids=["static", "dynamic"])
def test_copies_of_large_tensors_are_whole(through, shapes):
    def function(x, i):
        return x.at[i, 3].add(1.0) + x, x.at[i].add(x[0]), x

    assert_runs(through, function, (sample("f", 400, 300), INDICES), shapes)


@tools
def test_a_loop_that_carries_scalars_of_each_width(through):
    def turn(_, carry):
        flag, byte, real, x, y = carry
        return ~flag, byte * 3, jnp.where(flag, -real, real + byte), y, x + real

    def function(*carry):
        return lax.fori_loop(0, 5, turn, carry)

    assert_runs(through, function, (np.True_, np.int8(-7), np.float32(-1.5), X, -X))


def test_iree_fills_tensors_of_complex128():
    def function(x):
        padded = jnp.pad(x, 1), jnp.pad(x, 1, constant_values=x[0, 1])
        return x.cumsum(0), lax.cumprod(x[0]), x.sum(), padded, jnp.zeros_like(x), jnp.fft.fft(x)

    with jax.enable_x64(True):
        assert_runs(with_iree, function, (sample(np.complex128, 3, 5),))


def test_the_sign_bit_of_bf16_on_a_cpu_without_it():
    x = np.array([1, 0, -0.0, -2.5, 3e38, np.inf], jnp.bfloat16)
    text = one_op("chlo.next_after", [x, x], "tensor<6xbf16>")
    [stepped] = with_stock_mlir(hf.parse(text), [x, -x[::-1]])
    assert stepped.tobytes() == np.asarray(jnp.nextafter(x, -x[::-1])).tobytes()

    def sign(x):
        return (x.view(jnp.uint16) & 0x8000 | 0x3F80).view(x.dtype)

    assert_runs(with_stock_mlir, sign, (x,))
