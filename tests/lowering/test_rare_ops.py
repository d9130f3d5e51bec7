"""The deprecated ops, MHLO's own, and the parts of CHLO that JAX does not emit on CPU."""

import numpy as np
import pytest
from support import one_op, run_text, sample, tensor

import hlo_frontend as hf

M, V, CUBE = sample("f", 4, 3), sample("f", 3), sample("f", 2, 3, 5)
INDICES, SIZES = np.array([2, 0, 9], np.uint8), np.array([1, 2], np.int32)


def ragged(*dims):
    names = "lhs_contracting", "rhs_contracting", "lhs_ragged", "rhs_group"
    fields = ", ".join(map("{}_dimensions = {}".format, names, dims))
    return f"ragged_dot_dimension_numbers = #chlo.ragged_dot<{fields}>"


LAYOUTS = "source_layout = dense<[0, 1]> : tensor<2xindex>"
ONE_GROUP = "replica_groups = dense<0> : tensor<1x1xi64>"
CASES = [
    (
        "mhlo.broadcast",
        [V],
        "broadcast_sizes = dense<[2, 1]> : tensor<2xi64>",
        np.broadcast_to(V, (2, 1, 3)),
    ),
    ("stablehlo.dot", [M, V], "", M @ V),
    (
        "stablehlo.einsum",
        [M, CUBE],
        'einsum_config = "ij,bjk->kib"',
        np.einsum("ij,bjk->kib", M, CUBE),
    ),
    ("stablehlo.unary_einsum", [CUBE], 'einsum_config = "abc->ca"', CUBE.sum(1).T),
    (
        "stablehlo.torch_index_select",
        [CUBE, INDICES],
        "dim = 1, batch_dims = 0",
        CUBE[:, [2, 0, 2]],
    ),
    ("stablehlo.cross-replica-sum", [V], ONE_GROUP, V),
    ("stablehlo.collective_permute", [V], "source_target_pairs = dense<> : tensor<0x2xi64>", 0 * V),
    ("stablehlo.fma", [V, V, V], "", V * V + V),
    ("mhlo.bitcast", [M], LAYOUTS, M.T.reshape(2, 6).view(np.int32)),
    ("mhlo.copy", [M], "", M),
    ("mhlo.sinh", [V], "", np.sinh(V)),
    (
        "mhlo.stochastic_convert",
        [np.float32([1.25, -1.25, 1.25]), np.uint32([0, 0, 2**31])],
        "",
        np.int8([2, -2, 1]),
    ),
    ("chlo.broadcast_add", [M, V], "", M + V),
    ("chlo.broadcast_multiply", [M[:, 0], M], "broadcast_dimensions = array<i64: 0>", M[:, :1] * M),
    (
        "chlo.broadcast_compare",
        [M[:, :1], V],
        "comparison_direction = #chlo<comparison_direction LT>",
        M[:, :1] < V,
    ),
    ("chlo.broadcast_select", [V > 0, M, V[0]], "", np.where(V > 0, M, V[0])),
    ("chlo.constant_like", [M], "value = 2.5 : f32", np.full_like(M, 2.5)),
    (
        "chlo.ragged_dot",
        [M, CUBE, SIZES],
        ragged([1], [1], [0], [0]),
        np.vstack([M[:1] @ CUBE[0], M[1:3] @ CUBE[1], 0 * CUBE[0, :1]]),
    ),
    (
        "mhlo.ragged_dot",
        [M, CUBE, SIZES],
        "ragged_dot_dimension_numbers = #mhlo.ragged_dot<dot_dimension_numbers = #mhlo.dot<"
        "lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>, "
        "lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>",
        np.vstack([M[:1] @ CUBE[0], M[1:3] @ CUBE[1], 0 * CUBE[0, :1]]),
    ),
    (
        "chlo.ragged_dot",
        [M, M, SIZES],
        ragged([0], [0], [0], []),
        np.stack([M[:1].T @ M[:1], M[1:3].T @ M[1:3]]),
    ),
]


@pytest.mark.parametrize(
    ("name", "args", "attributes", "expected"), CASES, ids=[x[0] for x in CASES]
)
def test_values(name, args, attributes, expected, engine):
    printed = str(hf.parse(one_op(name, args, tensor(expected), attributes)))
    [found] = run_text(printed, *args, engine=engine)
    np.testing.assert_allclose(found, expected, 1e-5, 1e-6, strict=True)


def test_broadcasting_sizes_that_only_the_run_knows(engine):
    text = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?xf32>) -> tensor<?x?xf32> {
      %0 = chlo.broadcast_subtract %a, %b : (tensor<?x?xf32>, tensor<?xf32>) -> tensor<?x?xf32>
      return %0 : tensor<?x?xf32> }"""
    program = hf.lower(hf.parse(text)).compile(engine)
    for a, b in ((M, V), (M[:, :1], V), (M, V[:1])):
        np.testing.assert_array_equal(program(a, b)[0], a - b)
    with pytest.raises(hf.Error, match="cannot broadcast"):
        program(M, V[:2])


def test_map_reads_unsigned_elements(engine):
    region = """{ ^bb0(%x: tensor<ui8>, %y: tensor<f32>):
      %0 = stablehlo.convert %x : (tensor<ui8>) -> tensor<f32>
      %1 = stablehlo.multiply %0, %y : tensor<f32>
      stablehlo.return %1 : tensor<f32> }"""
    text = one_op("stablehlo.map", [INDICES, V], tensor(V), "dimensions = array<i64: 0>", region)
    np.testing.assert_array_equal(run_text(text, ~INDICES, V, engine=engine)[0], ~INDICES * V)


def test_the_smallest_by_topk(engine):
    text = one_op(
        "mhlo.topk", [M], ["tensor<4x2xf32>", "tensor<4x2xi32>"], "k = 2, largest = false"
    )
    values, indices = run_text(str(hf.parse(text)), M, engine=engine)
    np.testing.assert_array_equal(values, np.sort(M)[:, :2])
    np.testing.assert_array_equal(indices, np.argsort(M)[:, :2])


def test_a_scan_in_reverse(engine):
    text = """func.func @main(%m: tensor<?x3xf32>, %v: tensor<3xf32>) -> (tensor<?x3xf32>, tensor<3xf32>) {
      %0:2 = chlo.scan(%m) inits(%v) dimension=0 attributes {is_reverse = true} {
      ^bb0(%row: tensor<3xf32>, %total: tensor<3xf32>):
        %1 = stablehlo.add %row, %total : tensor<3xf32>
        stablehlo.return %1, %1 : tensor<3xf32>, tensor<3xf32>
      } : (tensor<?x3xf32>, tensor<3xf32>) -> (tensor<?x3xf32>, tensor<3xf32>)
      return %0#0, %0#1 : tensor<?x3xf32>, tensor<3xf32> }"""  # noqa: E501
    totals, last = run_text(str(hf.parse(text)), M, V, engine=engine)
    np.testing.assert_allclose(totals, np.cumsum(M[::-1], 0)[::-1] + V, 1e-5)
    np.testing.assert_array_equal(last, totals[0])


def test_a_bounded_dimension(engine):
    text = """!bounded = tensor<?x3xf32, #stablehlo.bounds<4, ?>>
    func.func @main(%m: tensor<4x3xf32>, %n: tensor<i32>) -> !bounded {
      %0 = stablehlo.set_dimension_size %m, %n, dim = 0 : (tensor<4x3xf32>, tensor<i32>) -> !bounded
      %1 = stablehlo.negate %0 : !bounded
      return %1 : !bounded }"""
    program = hf.lower(hf.parse(text)).compile(engine)
    for n in (0, 2, 4):
        np.testing.assert_array_equal(program(M, n)[0], -M[:n])
    with pytest.raises(hf.Error, match="out of its bounds"):
        program(M, 5)


FUTURE = """!future = !stablehlo.future<tensor<2xf32>>
func.func @main(%v: tensor<3xf32>) -> tensor<2xf32> {
  %0 = "stablehlo.async_start"(%v) ({ ^bb0(%x: tensor<3xf32>):
    %1 = stablehlo.slice %x [1:3] : (tensor<3xf32>) -> tensor<2xf32>
    stablehlo.return %1 : tensor<2xf32> }) : (tensor<3xf32>) -> !future
  %2 = call @wait(%0) : (!future) -> tensor<2xf32>
  return %2 : tensor<2xf32> }
func.func private @wait(%f: !future) -> tensor<2xf32> {
  %0 = "stablehlo.async_done"(%f) : (!future) -> tensor<2xf32>
  return %0 : tensor<2xf32> }"""


def test_a_future_is_its_value(engine):
    np.testing.assert_array_equal(run_text(str(hf.parse(FUTURE)), V, engine=engine), [V[1:]])


@pytest.mark.parametrize("held", ["tensor<3xf32>", "tensor<2xf32>, i1", "what", ""])
def test_a_future_must_hold_what_its_body_gives(held):
    with pytest.raises(hf.Error, match="async_start"):
        hf.parse(FUTURE.replace("future<tensor<2xf32>>", f"future<{held}>"))


def test_the_only_process_is_the_root(engine):
    region = """{ ^bb0(%x: tensor<f32>, %y: tensor<f32>):
      %0 = stablehlo.add %x, %y : tensor<f32>
      stablehlo.return %0 : tensor<f32> }"""
    args = [V, np.zeros(1, np.int32)]
    options = "has_dynamic_root, replica_groups = dense<0> : tensor<1x1xi64>"
    text = one_op("stablehlo.collective_reduce", args, tensor(V), options, region)
    np.testing.assert_array_equal(run_text(text, *args, engine=engine), [V])


def test_tokens_vanish(engine):
    text = """func.func @main(%v: tensor<3xf32>, %t: !stablehlo.token) -> (!stablehlo.token, tensor<3xf32>) {
      %0 = stablehlo.after_all %t, %t : !stablehlo.token
      %1:2 = stablehlo.optimization_barrier %0, %v : !stablehlo.token, tensor<3xf32>
      return %1#0, %1#1 : !stablehlo.token, tensor<3xf32> }"""  # noqa: E501
    np.testing.assert_array_equal(run_text(text, V, engine=engine), [V])


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_top_k_of_long_lines_takes_the_first_of_the_ties(dtype, engine):
    lines = np.stack([sample(dtype, 900), np.sort(sample(dtype, 900)), np.zeros(900, dtype)])
    types = [tensor(lines[:, :7]), "tensor<3x7xi32>"]
    _, indices = run_text(one_op("chlo.top_k", [lines], types, "k = 7"), lines, engine=engine)
    np.testing.assert_array_equal(indices, np.argsort(-lines, kind="stable")[:, :7])
