"""What the default pipeline fuses and what it keeps apart, and the accuracy of its sums."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_matches_symbolically, sample

import hlo_frontend as hf
from conversion.dialects.linalg import REDUCTION, Structured
from conversion.transforms.sums import LONGEST_SUM

X, ROW = sample(np.float32, 6, 5), sample(np.float32, 5, seed=1)


def counts(function, *args):
    hf.testing.assert_matches_jax(function, *args)
    text = str(hf.lower(function, *args))
    return Counter({name: text.count(f"{name} ") for name in ("linalg.generic", "math.exp")})


@pytest.mark.parametrize(
    ("function", "generics"),
    [
        (lambda x, row: jnp.exp(x * 2 + row).T - jnp.arange(6.0), 1),
        (lambda x, row: (y := jnp.exp(x)) * (y + 1) - y, 1),
        (lambda x, row: jnp.exp(x - row).sum(1), 1),
        (lambda x, row: x * jnp.exp(row), 2),
        (lambda x, row: ((y := jnp.exp(x)).sum(0), y.max(1)), 3),
        (lambda x, row: (y := jnp.exp(x[:5])) + y.T, 2),
    ],
    ids=["chain", "diamond", "reduction", "broadcast", "two users", "two maps"],
)
def test_fusion_never_repeats_work(function, generics):
    assert counts(function, X, ROW) == {"linalg.generic": generics, "math.exp": 1}


def test_fusion_keeps_work_out_of_loops():
    def function(x):
        outside = jnp.exp(x)
        return jax.lax.fori_loop(0, 3, lambda _, y: y * outside, x)

    text = str(hf.lower(function, X))
    assert text.index("math.exp") < text.index("scf.while")


def test_reduction_of_a_broadcast_keeps_its_length(engine):
    def function(row):
        return jnp.broadcast_to(row, (7, 5)).sum(0), jnp.arange(9.0).sum(), jnp.ones((4, 3)).sum()

    hf.testing.assert_matches_jax(function, ROW, engine=engine)


def test_a_chain_longer_than_one_cluster():
    def function(x):
        for i in range(400):
            x = x * 1.001 + i
        return x

    assert 1 < counts(function, X)["linalg.generic"] < 10


def test_equal_ops_on_different_operands_stay_apart(engine):
    """The driver copies what it built for an op of the same form, which must not mix them up."""

    def function(x, y):
        pairs = (x, y), (y, x), (x, x), (y, jnp.ones_like(x)), (jnp.ones_like(x), x)
        return [((a - b).reshape(5, 6).reshape(6, 5), a @ b.T, jnp.pad(a, 1)) for a, b in pairs]

    hf.testing.assert_matches_jax(function, X, X[::-1].copy(), engine=engine)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((100_003,), 0), ((65_536,), 0), ((9_001, 3), 0), ((90, 7, 80), (0, 2)), ((5, 5_000), None)],
)
def test_long_sums_are_split(shape, axes, engine):
    def function(x):
        return (x * jnp.arange(shape[0]).reshape(-1, *[1] * (x.ndim - 1)) / shape[0]).sum(axes)

    x = np.abs(sample(np.float32, *shape))
    lowered = hf.lower(function, x)
    for op in lowered.module.walk():
        if isinstance(op, Structured):
            pairs = zip(op.loop_sizes, op.iterators, strict=True)
            assert np.prod([size for size, kind in pairs if kind == REDUCTION]) <= LONGEST_SUM
    np.testing.assert_allclose(lowered.compile(engine)(x), function(x), rtol=5e-6)


def test_long_sums_of_dynamic_size(engine):
    cases = [(np.abs(sample(np.float32, *shape)),) for shape in ((1, 1), (3, 1024), (2500, 3))]
    assert_matches_symbolically(lambda x: (x.sum(), x.sum(0)), ("n, m",), *cases, engine=engine)


def test_a_sum_goes_on_past_two_to_the_24():
    ones = np.ones(2**24 + 2**20, np.float32)
    assert hf.lower(jnp.sum, ones).compile()(ones) == len(ones)
