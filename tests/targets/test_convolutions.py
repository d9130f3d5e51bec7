"""The forms that the `iree` target gives to convolutions."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from oracles import tool
from outside import IREE_FLAGS, assert_runs, run, with_iree
from support import sample

import hlo_frontend as hf
from conversion.dialects.linalg import Structured

LAST = "NHWC", "HWIO", "NHWC"


def conv(x, k, strides=None, layout=None, groups=1, padding="SAME", **options):
    strides = strides or (1,) * (x.ndim - 2)
    options |= {"dimension_numbers": layout, "feature_group_count": groups}
    return lax.conv_general_dilated(x, k, strides, padding, **options)


def gradients(x, k, **options):
    return jax.grad(lambda *xs: jnp.square(conv(*xs, **options)).mean(), (0, 1))(x, k)


CASES = {
    "many_filters": ("product", conv, (2, 8, 5, 7), (24, 8, 3, 3)),
    "few_filters": ("direct", partial(conv, rhs_dilation=(2, 1)), (2, 3, 5, 8), (8, 3, 3, 2)),
    "channels_last": ("direct", partial(conv, layout=LAST), (1, 5, 8, 3), (3, 3, 3, 8)),
    "grouped": ("product", partial(conv, groups=2), (2, 4, 5, 6), (6, 2, 3, 3)),
    "strided_point": ("product", partial(conv, strides=(2, 2)), (2, 4, 6, 6), (5, 4, 1, 1)),
    "volume": ("product", conv, (1, 2, 3, 4, 5), (3, 2, 2, 2, 2)),
    "depthwise": ("unrolled", partial(conv, groups=3), (2, 3, 5, 6), (3, 1, 3, 3)),
    "depthwise_last": (
        "direct",
        partial(conv, groups=3, layout=LAST, strides=(2, 2)),
        (1, 8, 8, 3),
        (7, 7, 1, 3),
    ),
    "depthwise_line": ("unrolled", partial(conv, groups=3), (1, 3, 50), (3, 1, 40)),
    "depthwise_strided": (
        "direct",
        partial(conv, groups=3, strides=(2, 2)),
        (2, 3, 7, 6),
        (3, 1, 3, 3),
    ),
    "transposed": (
        "product",
        partial(conv, lhs_dilation=(2, 2), padding=[(2, 2)] * 2),
        (2, 3, 4, 3),
        (5, 3, 4, 4),
    ),
}
PAIRS = [(sample("f", *x), sample("f", *k, seed=1)) for _, _, x, k in CASES.values()]


def all_cases(*pairs):
    return [case[1](*pair) for case, pair in zip(CASES.values(), pairs, strict=True)]


def all_gradients(*pairs):
    named = dict(zip(CASES, pairs, strict=True))
    return (
        gradients(*named["many_filters"], strides=(2, 2)),
        gradients(*named["channels_last"], layout=LAST),
        gradients(*named["grouped"], groups=2),
        gradients(*named["depthwise"], groups=3),
    )


@pytest.mark.parametrize("name", CASES)
def test_the_form(name):
    form, function, *shapes = CASES[name]
    module = hf.lower(function, *(sample("f", *shape) for shape in shapes), target="iree").module
    sums = [op for op in module.walk() if isinstance(op, Structured) and op.reductions]
    forms = ["product" if op.maps[0].is_projected_permutation else "direct" for op in sums]
    assert (forms or ["unrolled"]) == [form]


@pytest.mark.parametrize("function", [all_cases, all_gradients])
def test_values(function):
    hf.testing.assert_matches_jax(function, *PAIRS, target="iree", engine="numpy")


@pytest.mark.oracle
@pytest.mark.parametrize("function", [all_cases, all_gradients])
def test_values_through_iree(function):
    assert_runs(with_iree, function, PAIRS, atol=1e-4)


@pytest.mark.oracle
def test_complex_products_through_iree():
    def function(z, x, k):
        gram = z @ z.conj().T
        return gram.real, gram.imag, conv(x, k)

    args = [sample(np.complex64, *shape) for shape in [(24, 30), (2, 8, 5, 7), (24, 8, 3, 3)]]
    assert "complex.mul" not in str(hf.lower(function, *args, target="iree"))
    assert_runs(with_iree, function, args, atol=1e-4)


@pytest.mark.oracle
def test_dynamic_sizes_through_iree():
    def function(x, k):
        each = k[:3, :1]
        return conv(x, k), conv(x, each, groups=3), conv(x, each, (2, 2), groups=3)

    assert_runs(with_iree, function, PAIRS[1], ("n, 3, 2 * h + 1, 8", None), atol=1e-4)


@pytest.mark.oracle
def test_iree_compiles_the_stem_of_resnet(tmp_path):
    def stem(x, k):
        y = jax.nn.relu(conv(x, k, (2, 2), padding=[(3, 3)] * 2))
        padding = [(0, 0)] * 2 + [(1, 1)] * 2
        return lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 3, 3), (1, 1, 2, 2), padding)

    args = np.ones((1, 3, 224, 224), "f"), np.ones((64, 3, 7, 7), "f")
    text = str(hf.lower(stem, *args, target="iree"))
    run(tool("iree-compile"), "-", *IREE_FLAGS, "-o", "code.vmfb", stdin=text, folder=tmp_path)
