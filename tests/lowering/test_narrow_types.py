import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hlo_frontend as hf
from hlo_frontend.testing import assert_matches_jax

VALUES = np.float32([0, -0.0, 0.3, 1, -1.5, 2.5, 7, 300, 470, 1e5, 1e-3, np.inf, -np.inf, np.nan])
FLOATS = ["e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]


@pytest.mark.parametrize("dtype", ["float4_e2m1fn", *(f"float8_{name}" for name in FLOATS)])
def test_floats(dtype, engine):
    def function(wide, x):
        y = x[::-1]
        return wide.astype(dtype), x + y, x * x, lax.max(x, y), x < y, jnp.exp(x), lax.sort(x[2:9])

    assert_matches_jax(function, VALUES, VALUES.astype(dtype), engine=engine)


@pytest.mark.parametrize("dtype", ["int2", "uint2", "int4", "uint4"])
def test_integers(dtype, engine):
    def function(wide, x):
        y = x[::-1]
        return wide.astype(dtype), x * y, lax.div(x, y), lax.shift_left(x, y), lax.clz(x), x < y

    x = np.arange(-7, 7).astype(dtype)
    assert_matches_jax(function, VALUES, x, engine=engine)
    # XLA gets these two wrong on some of the types.
    ordered, ones = hf.lower(lambda x: (lax.sort(x), lax.population_count(x)), x).compile(engine)(x)
    np.testing.assert_array_equal(ordered.astype(int), np.sort(x.astype(int)))
    counts = np.bitwise_count(x.astype(int) % 2 ** int(dtype[-1]))
    np.testing.assert_array_equal(ones.astype(int), counts.astype(dtype).astype(int))
