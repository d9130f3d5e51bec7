"""Sums of many floats stay accurate, and splitting them loses or repeats no term."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from outside import assert_runs, with_iree, with_stock_mlir
from support import after, evaluate, sample

import hlo_frontend as hf

LONG = 2**20


def tenths(*shape, dtype=np.float32):
    return np.full(shape, 0.1, dtype)


def two_sums(x):
    zero = np.zeros((), x.dtype)
    return lax.reduce((x, 2 * x), (zero, zero), lambda a, b: (a[0] + b[0], b[1] + a[1]), (0,))


def sum_and_argmax(x):
    def combine(a, b):
        is_first = (a[0] > b[0]) | ((a[0] == b[0]) & (a[2] < b[2]))
        return jnp.where(is_first, a[0], b[0]), a[1] + b[1], jnp.where(is_first, a[2], b[2])

    places = lax.broadcasted_iota(np.int32, x.shape, 0)
    return lax.reduce((x, x, places), (-np.inf, 0.0, 0), combine, (0,))


def sum_past_nan(x):
    return lax.reduce(x, 0.0, lambda a, b: jnp.where(jnp.isnan(b), a, a + b), (0,))


def windows(*window, strides=None, dilation=None):
    return lambda x: lax.reduce_window(x, 0.0, lax.add, window, strides, "VALID", None, dilation)


def correlate(x, kernel):
    return lax.conv(x, kernel, [1] * (x.ndim - 2), "VALID")


def lowered(function, args, shapes, target="linalg-ext"):
    specs = args if shapes is None else jax.export.symbolic_args_specs(tuple(args), shapes)
    return hf.lower(function, *specs, target=target)


# Each is a sum of LONG tenths: a function, the shapes of its arguments, and symbolic ones.
TENTHS = {
    "two operands": (lambda x: two_sums(x)[0], [(LONG, 16)], ("n, 16",)),
    "beside an argmax": (lambda x: sum_and_argmax(x)[1], [(LONG, 2)], ("n, 2",)),
    "with a select": (sum_past_nan, [(LONG, 2)], ("n, 2",)),
    "complex": (lambda x: two_sums(lax.complex(x, x))[0].imag, [(LONG, 2)], ("n, 2",)),
    "window": (windows(LONG, 1), [(LONG + 2, 8)], (f"n + {LONG}, 8",)),
    "outer product": (lambda x: (x[:, None] * (10 * x[:256])).sum(), [(4096,)], None),
    "convolution": (
        lambda x, k: correlate(x, 10 * k),
        [(1, 1, LONG + 15), (1, 1, LONG)],
        ("1, 1, n + 15", "1, 1, n"),
    ),
    "image convolution": (
        lambda x, k: correlate(x, 10 * k),
        [(1, 16, 256, 258), (1, 16, 256, 256)],
        ("1, c, h, w + 2", "1, c, h, w"),
    ),
    "one row": (lambda x, y: x @ (10 * y), [(1, LONG), (LONG, 8)], ("1, n", "n, 8")),
    "complex matrices": (
        lambda x: ((x + 0j).T @ (10 * x + 0j)).real,
        [(LONG, 2)],
        ("n, 2",),
    ),
}


@pytest.mark.parametrize("is_symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("name", TENTHS)
def test_a_million_tenths(name, is_symbolic):
    function, sizes, shapes = TENTHS[name]
    args = [tenths(*shape) for shape in sizes]
    program = lowered(function, args, shapes if is_symbolic else None).compile()
    np.testing.assert_allclose(program(*args), LONG / 10, rtol=1e-4)


def test_the_partial_sums_of_a_dynamic_sum_are_split_too():
    x = tenths(2**24, 2)
    program = lowered(lambda x: x.sum(0), [x], ("n, m",)).compile()
    np.testing.assert_allclose(program(x), 2**24 / 10, rtol=3e-5)


@pytest.mark.parametrize("shapes", [None, ("n",)], ids=["static", "symbolic"])
def test_a_long_running_total(shapes):
    x = tenths(2**23 + 77)
    found = lowered(jnp.cumsum, [x], shapes).compile()(x)
    np.testing.assert_allclose(found, x.cumsum(dtype=np.float64), rtol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_narrow_sums_of_two_operands_are_kept_in_f32(dtype, engine):
    x = np.ones((4096, 2), dtype)
    first, second = hf.lower(two_sums, x).compile(engine)(x)
    assert (first.dtype, first.tolist(), second.tolist()) == (dtype, [4096] * 2, [8192] * 2)


def dilated(x, kernel):
    return lax.conv_general_dilated(x, kernel, (3,), [(2, 5)], rhs_dilation=(2,))


def weighted_by_place(x, y):
    return x @ (y * (lax.broadcasted_iota(np.int32, y.shape, 0) % 3))


# On small whole numbers every order of a sum gives the same result.
EXACT = {
    "two operands": (two_sums, [(5003, 3)], ("n, 3",)),
    "beside an argmax": (sum_and_argmax, [(9001, 3)], ("n, m",)),
    "reversed": (lambda x: (x[::-1] * x).sum(0), [(5003, 2)], ("n, 2",)),
    "window": (
        windows(4099, 2, strides=(3, 1), dilation=(2, 1)),
        [(8210, 3)],
        ("n + 8200, 3",),
    ),
    "first value": (lambda x: lax.reduce(x, 0.0, lax.add, (0, 2)), [(3, 2, 4099)], ("a, 2, c",)),
    "convolution": (dilated, [(2, 2, 66_020), (3, 2, 33_001)], ("2, 2, 2 * n + 18", "3, 2, n")),
    "images": (correlate, [(2, 5, 70, 61), (3, 5, 68, 59)], ("b, c, h + 2, w + 2", "3, c, h, w")),
    "matrices": (weighted_by_place, [(5, 33_001), (33_001, 6)], ("m, k", "k, 6")),
    "two axes": (
        lambda x, y: jnp.einsum("abi,abj->ij", x, y),
        [(37, 1001, 3), (37, 1001, 4)],
        ("a, b, 3", "a, b, 4"),
    ),
    "long static axis": (
        lambda x, y: jnp.einsum("abi,abj->ij", x, y),
        [(2, 33_001, 3), (2, 33_001, 4)],
        ("a, 33001, 3", "a, 33001, 4"),
    ),
    "large images": (
        correlate,
        [(1, 2, 203, 182), (2, 2, 201, 180)],
        ("1, 2, h + 2, w + 2", "2, 2, h, w"),
    ),
    "running total": (lambda x: lax.cumsum(x, 0, reverse=True), [(16_600, 2)], ("n, 2",)),
}


def exact_case(name):
    function, sizes, shapes = EXACT[name]
    args = [sample(np.int8, *shape, seed=i).astype(np.float32) for i, shape in enumerate(sizes)]
    return function, args, shapes, list(map(np.asarray, jax.tree.leaves(jax.jit(function)(*args))))


@pytest.mark.parametrize("is_symbolic", [False, True], ids=["static", "symbolic"])
@pytest.mark.parametrize("name", EXACT)
def test_each_term_counts_once(name, is_symbolic, engine):
    function, args, shapes, expected = exact_case(name)
    found = lowered(function, args, shapes if is_symbolic else None).compile(engine)(*args)
    for ours, theirs in zip(jax.tree.leaves(found), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.oracle
@pytest.mark.parametrize("through", [with_stock_mlir, with_iree], ids=["mlir", "iree"])
@pytest.mark.parametrize(
    ("name", "is_symbolic"),
    [("beside an argmax", True), ("window", False), ("images", True), ("running total", True)],
)
def test_other_compilers_count_each_term_once(name, is_symbolic, through):
    function, args, shapes, expected = exact_case(name)
    specs = jax.export.symbolic_args_specs(tuple(args), shapes) if is_symbolic else args
    found = through(hf.export(function, *specs), args)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.view(theirs.dtype), theirs)


@pytest.mark.oracle
def test_iree_runs_dynamic_sums_that_are_short():
    gradient = jax.grad(lambda q, k: (jax.nn.softmax(q @ k.T / 9) @ k).sum(), (0, 1))
    args = sample(np.float32, 9, 8), sample(np.float32, 11, 8, seed=1)
    assert_runs(with_iree, gradient, args, ("n, 8", "m, 8"))


def test_a_dynamic_product_of_any_length(engine):
    text = """func.func @main(%a: tensor<2x?xf32>, %b: tensor<?x3xf32>) -> tensor<2x3xf32> {
      %0 = stablehlo.dot %a, %b : (tensor<2x?xf32>, tensor<?x3xf32>) -> tensor<2x3xf32>
      return %0 : tensor<2x3xf32> }"""
    program = hf.lower(hf.parse(text)).compile(engine)
    for length in (0, 1, 8191, 8192, 8193, 16_384):
        a, b = (sample(np.int8, *shape).astype(np.float32) for shape in ((2, length), (length, 3)))
        np.testing.assert_array_equal(program(a, b)[0], a @ b)


def test_an_ordinary_convolution_stays_one_op():
    shapes = (8, 512, 9, 9), (512, 512, 3, 3)
    text = str(hf.lower(correlate, *(jax.ShapeDtypeStruct(x, np.float32) for x in shapes)))
    assert text.count("linalg.conv") == 1 and "linalg.generic" not in text


def reduction(body, place="i"):
    return f"""func.func @main(%x: tensor<5003xf32>, %a: tensor<f32>, %b: tensor<f32>)
        -> (tensor<f32>, tensor<f32>) {{
      %r:2 = linalg.generic {{iterator_types = ["reduction"], indexing_maps = [
          affine_map<(i) -> (i)>, affine_map<(i) -> ({place})>,
          affine_map<(i) -> ()>, affine_map<(i) -> ()>]}}
          ins(%x, %x : tensor<5003xf32>, tensor<5003xf32>)
          outs(%a, %b : tensor<f32>, tensor<f32>) {{
        ^bb0(%v: f32, %w: f32, %s: f32, %t: f32):
          {body}
          linalg.yield %p, %q : f32, f32
      }} -> (tensor<f32>, tensor<f32>)
      return %r#0, %r#1 : tensor<f32>, tensor<f32> }}"""


@pytest.mark.parametrize("place", ["5002 - i", "i floordiv 2"])
@pytest.mark.parametrize(
    "body",
    [
        "%p = arith.addf %s, %v : f32  %q = arith.subf %t, %w : f32",
        "%p = arith.addf %s, %v : f32  %q = arith.subf %w, %t : f32",
        "%p = arith.addf %s, %v : f32  %q = arith.maximumf %t, %p : f32",
        "%p = arith.addf %t, %v : f32  %q = arith.addf %s, %w : f32",
    ],
    ids=["difference", "alternating", "highest total", "swapped"],
)
def test_the_pass_keeps_the_meaning_of_any_body(body, place):
    text = reduction(body, place)
    args = sample(np.int8, 5003).astype(np.float32), np.float32(3), np.float32(-7)
    expected = evaluate(hf.parse(text), *args, engine="native")
    assert evaluate(after(text, "linalg-split-long-sums"), *args, engine="native") == expected
