import numpy as np
import pytest
from support import one_op, tensor

import hlo_frontend as hf


def f32(*shape):
    return np.zeros(shape, np.float32)


ADD = """{ ^bb0(%x: tensor<f32>, %y: tensor<f32>):
  %0 = stablehlo.add %x, %y : tensor<f32>
  stablehlo.return %0 : tensor<f32> }"""
CONV = "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, batch_group_count = 1"
PLAIN, IMAGES = f"{CONV}, feature_group_count = 1", [f32(1, 5, 4), f32(2, 4, 3)]
SOLVE = """left_side = true, lower = true, unit_diagonal = false,
  transpose_a = #stablehlo<transpose ADJOINT>"""
CASES = [
    ("convolution", IMAGES, f"{PLAIN}, window_strides = array<i64: 0>", "C2, C3"),
    ("convolution", IMAGES, f"{PLAIN}, padding = dense<0> : tensor<2x2xi64>", "C4"),
    ("convolution", IMAGES, f"{CONV}, feature_group_count = 3", "C11"),
    ("convolution", IMAGES, f"{CONV}, feature_group_count = 0", "C21"),
    ("convolution", [f32(1, 5, 4), f32(2, 3, 3)], PLAIN, "C14"),
    ("convolution", IMAGES, PLAIN, "gives tensor<1x4x3xf32>"),
    ("reduce_window", [f32(4), f32()], "window_dimensions = array<i64: 2, 2>", "C4"),
    ("reduce_window", [f32(4), f32()], "window_dimensions = array<i64: 0>", "C5"),
    ("reduce_window", [f32(4), f32(1)], "window_dimensions = array<i64: 1>", "C3"),
    ("map", [f32(4), f32(4)], "dimensions = array<i64: 1>", "C3"),
    ("cholesky", [f32(2, 3)], "", "C2, C3"),
    ("triangular_solve", [f32(2, 2), f32(3, 2)], SOLVE, "C3"),
    ("einsum", [f32(2), f32(3)], 'einsum_config = "i,i->"', "two sizes for 'i'"),
    ("dot", [f32(2, 3), f32(2)], "", "C10"),
]


@pytest.mark.parametrize(("name", "args", "attributes", "message"), CASES)
def test_a_broken_constraint_is_named(name, args, attributes, message):
    region = ADD if name in ("reduce_window", "map") else ""
    with pytest.raises(hf.Error, match=f"'stablehlo.{name}' op .*{message}"):
        hf.parse(one_op(f"stablehlo.{name}", args, tensor(args[0]), attributes, region))
