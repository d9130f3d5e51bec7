"""Random chains of reshapes, broadcasts and sums keep their values through every fusion."""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import evaluate

import hlo_frontend as hf
from conversion.rewrite.passes import PassManager
from hlo_frontend.pipeline import steps_for

PIPELINES = [
    "linalg-fuse-producers",
    "linalg-fuse-elementwise-ops{allow-folding-unit-dim-reshapes repeat-work}",
    "linalg-fold-reshape-ops-by-linearization{allow-folding-unit-dim-reshapes},"
    "linalg-fuse-producers",
    "linalg-push-reshape, canonicalize, linalg-specialize-generic-ops",
]


def regrouped(x, rng):
    axis, shape = rng.randrange(x.ndim), list(x.shape)
    size = shape[axis]
    factor = rng.choice([n for n in (1, 2, 3) if size % n == 0] if isinstance(size, int) else [1])
    if rng.random() < 0.5 and x.ndim < 5:
        shape[axis : axis + 1] = rng.sample([factor, size // factor], 2)
    elif axis:
        shape[axis - 1 : axis + 1] = [shape[axis - 1] * size]
    return x.reshape(shape)


STEPS = [
    regrouped,
    regrouped,
    regrouped,
    lambda x, rng: x.transpose(rng.sample(range(x.ndim), x.ndim)),
    lambda x, rng: x * 3 + 1,
    lambda x, rng: x ^ jax.lax.broadcasted_iota(x.dtype, x.shape, rng.randrange(x.ndim)),
    lambda x, rng: x - x.sum(rng.randrange(x.ndim), keepdims=True),
    lambda x, rng: jnp.flip(x, rng.randrange(x.ndim)),
]


def program(seed):
    def function(x):
        rng, kept = random.Random(seed), []
        for _ in range(12):
            x = rng.choice(STEPS)(x, rng)
            kept += [x] * (rng.random() < 0.1)
        return x, *kept

    return function


@pytest.mark.parametrize("seed", range(18))
def test_fusion_keeps_the_values(seed):
    x = np.arange(5 * 6 * 4, dtype=np.int32).reshape(5, 6, 4)
    shape = jax.export.symbolic_shape("n, 6, 4") if seed % 3 == 0 else x.shape
    module = hf.export(program(seed), jax.ShapeDtypeStruct(shape, x.dtype))
    PassManager(step for step in steps_for("linalg-ext") if "fuse" not in step.name).run(module)
    expected = evaluate(module, x)
    for pipeline in PIPELINES:
        for ours, theirs in zip(
            evaluate(hf.parse(hf.opt(module, pipeline)), x), expected, strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, err_msg=pipeline, strict=True)
