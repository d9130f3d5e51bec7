import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_matches_symbolically, sample

import hlo_frontend as hf
from hlo_frontend.testing import assert_matches_jax


def max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (3, 2), (2, 1), "SAME")


def test_dilated_and_cropped_windows(engine):
    def pool(x):
        return lax.reduce_window(x, 0.0, lax.add, (2, 3), (3, 1), [(2, -1), (0, 2)], (2, 1), (1, 2))

    assert_matches_jax(pool, sample("f", 6, 7), engine=engine, also=["symbolic"])


def test_two_inputs_in_one_reducer(engine):
    def larger(a, b):
        return tuple(jnp.where(a[0] >= b[0], x, y) for x, y in zip(a, b, strict=True))

    def pool(x, tags):
        return lax.reduce_window((x, tags), (-np.inf, np.uint8(0)), larger, (3,), (2,), "SAME")

    assert_matches_jax(pool, sample("f", 9), sample("uint8", 9), engine=engine)


def test_the_gradient_of_pooling_goes_to_one_of_the_ties_and_never_to_padding(engine):
    x = np.minimum(sample("int32", 7, 5) // 4, 0).astype("f")
    assert_matches_jax(max_pool, x, engine=engine, also=["grad"])
    gradient = jax.grad(lambda x: max_pool(x).sum())
    assert_matches_symbolically(gradient, ("n, 5",), (x,), (x[:4],), engine=engine)


def test_a_window_and_a_stride_of_symbolic_size(engine):
    def pool(x):
        n = x.shape[0]
        return lax.reduce_window(x, 0.0, lax.add, (n, 2), (1, n), [(1, 0), (0, 0)])

    cases = [(sample("f", n, 9),) for n in (1, 2, 4)]
    assert_matches_symbolically(pool, ("n, 9",), *cases, engine=engine)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("function", [lax.cumsum, lax.cummax, lax.cumlogsumexp])
def test_running_totals(function, reverse, engine):
    x = sample("f", 40, 3)
    assert_matches_jax(lambda x: function(x, 0, reverse), x, engine=engine, also=["symbolic"])


@pytest.mark.parametrize("size", ["100000", "n"])
def test_a_running_total_is_a_scan_and_nothing_quadratic(size):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape(size), "f")
    text = str(hf.lower(jnp.cumsum, spec))
    assert "linalg_ext.scan" in text
    assert "reduction" not in text


def test_a_running_total_takes_its_size_from_another_argument(engine):
    cases = [(sample("f", n), sample("f", n, seed=1)) for n in (1, 5)]
    assert_matches_symbolically(lambda x, y: x + jnp.cumsum(y), ("n", "n"), *cases, engine=engine)


def test_a_running_total_counts_its_initial_value_in_the_padding(engine):
    def totals(x):
        return lax.reduce_window(x, 100, lax.add, (4,), (1,), [(3, 0)])

    x = np.int32([1, 2, 3, 4])
    assert hf.lower(totals, x).compile(engine)(x).tolist() == [401, 303, 206, 110]


def test_a_complex_running_logsumexp_is_finite(engine):
    assert_matches_jax(lax.cumlogsumexp, sample("complex64", 5, 3), engine=engine)
