import numpy as np
import pytest
from jax import lax
from support import (
    assert_matches_symbolically,
    assert_text_matches,
    filecheck,
    one_op,
    run_text,
    sample,
)

import hlo_frontend as hf
from hlo_frontend.testing import assert_matches_jax

NHWC = "NHWC", "HWIO", "NHWC"
CASES = {
    "same": ((2, 3, 7, 6), (4, 3, 3, 2), {"padding": "SAME", "window_strides": (2, 1)}),
    "cropping": ((1, 2, 8), (3, 2, 3), {"padding": [(-2, 3)], "rhs_dilation": (2,)}),
    "transposed": ((1, 2, 5), (3, 2, 3), {"padding": [(2, -1)], "lhs_dilation": (3,)}),
    "depthwise": (
        (2, 6, 5, 3),
        (2, 3, 1, 6),
        {"dimension_numbers": NHWC, "feature_group_count": 3},
    ),
    "batch groups": ((4, 2, 6), (6, 2, 3), {"batch_group_count": 2}),
    "any layout": ((5, 2, 4, 3), (3, 2, 4, 2), {"dimension_numbers": ("HNWC", "IWOH", "CWNH")}),
    "no spatial axis": ((3, 4), (2, 4), {}),
    "kernel too large": ((1, 2, 2), (3, 2, 5), {}),
    "no features": ((2, 0, 4), (3, 0, 2), {}),
    "only padding": ((1, 2, 0), (3, 2, 2), {"padding": [(2, 2)]}),
}


def convolution(rank, **options):
    options = {"window_strides": (1,) * (rank - 2), "padding": "VALID"} | options
    return lambda x, w: lax.conv_general_dilated(x, w, **options)


@pytest.mark.parametrize("name", CASES)
def test_every_form_and_its_gradient(name, engine):
    image, kernel, options = CASES[name]
    args = sample("f", *image), sample("f", *kernel, seed=1)
    assert_matches_jax(convolution(len(image), **options), *args, engine=engine, also=["grad"])


@pytest.mark.parametrize("dtype", ["uint8", "int8", "bfloat16", "complex64"])
def test_element_types(dtype, engine):
    wide = "int32" if "int" in dtype else None
    function = convolution(3, padding="SAME", preferred_element_type=wide)
    assert_matches_jax(function, sample(dtype, 2, 3, 6), sample(dtype, 4, 3, 3), engine=engine)


def test_reversal(engine):
    args = sample("f", 1, 6, 2), sample("f", 3, 2, 2)
    attributes = """dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>,
        window_reversal = array<i1: true>, feature_group_count = 1, batch_group_count = 1"""
    text = one_op("stablehlo.convolution", args, "tensor<1x4x2xf32>", attributes)
    assert_text_matches(text, *args, engine=engine)


def test_padding_that_depends_on_a_symbolic_size(engine):
    function = convolution(3, padding="SAME", window_strides=(2,), feature_group_count=2)
    cases = [(sample("f", b, 4, n), sample("f", 6, 2, 3)) for b, n in ((1, 1), (2, 6), (3, 7))]
    assert_matches_symbolically(function, ("b, 4, n", "..."), *cases, engine=engine)


def test_strides_and_dilations_need_no_copy():
    function = convolution(3, window_strides=(2,), rhs_dilation=(3,))
    lowered = hf.lower(function, sample("f", 1, 2, 11), sample("f", 4, 2, 3))
    filecheck(
        lowered, "CHECK: dilations = dense<3> {{.*}} strides = dense<2> {{.*}} ins(%arg0, %arg1"
    )


def test_an_integer_result_is_converted_after_the_sum(engine):
    x = np.float32([1.5, 2.5])
    text = one_op("stablehlo.dot", [x, x], "tensor<i32>")
    assert run_text(text, x, x, engine=engine)[0] == 8
