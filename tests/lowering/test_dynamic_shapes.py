import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_matches_symbolically, run_text, sample

import hlo_frontend as hf

FUNCTIONS = {
    "movement": lambda x, i: jnp.pad(
        jnp.concatenate([x, x[::-1]]).T.reshape(-1)[1::2], (x.shape[0], 1)
    ),
    "broadcast": lambda x, i: x[:, None] * i[None, :, None] + jnp.arange(x.shape[0])[:, None],
    "contraction": lambda x, i: jax.nn.softmax(x @ x.T) @ x,
    "gather": lambda x, i: (x[i], x[:, i % 3]),
    "scatter": lambda x, i: x.at[i].add(x).at[:, 0].max(0.5),
    "sort": lambda x, i: (jnp.argsort(i), jnp.sort(x, 0), jnp.argmax(x, 0)),
    "fft": lambda x, i: jnp.fft.irfft(jnp.fft.rfft(x)),
    "control": lambda x, i: lax.scan(
        lambda c, row: (lax.cond(row[0] > 0, jnp.sin, jnp.cos, c + row), c), x[0], x
    ),
    "windows": lambda x, i: lax.dynamic_update_slice(
        x, lax.dynamic_slice(x, (i[0], 0), (1, 3)), (i[-1], 0)
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_export_serves_every_size(name, engine):
    cases = [(sample("f", n, 3), sample("int32", n)) for n in (1, 7)]
    assert_matches_symbolically(FUNCTIONS[name], ("n, 3", "n"), *cases, engine=engine)


def test_a_symbolic_broadcast_has_affine_maps():
    [n] = jax.export.symbolic_shape("n")
    specs = jax.ShapeDtypeStruct((n, 3), "f"), jax.ShapeDtypeStruct((n,), "f")
    assert "tensor.extract" not in str(hf.lower(lambda x, y: x + y[:, None], *specs))


@pytest.mark.parametrize(
    "op",
    [
        "stablehlo.dynamic_slice %x, %i, sizes = [2]",
        """"stablehlo.gather"(%x, %i) {slice_sizes = array<i64: 2>, dimension_numbers =
           #stablehlo.gather<offset_dims = [0], start_index_map = [0], index_vector_dim = 0>}""",
    ],
)
def test_a_window_larger_than_its_source_stops_the_run(op, engine):
    text = f"""func.func @main(%x: tensor<?xf32>, %i: tensor<i32>) -> tensor<2xf32> {{
      %0 = {op} : (tensor<?xf32>, tensor<i32>) -> tensor<2xf32>
      return %0 : tensor<2xf32> }}"""
    program, x = hf.lower(hf.parse(text)).compile(engine), np.float32([1, 2, 3])
    assert program(x, 5)[0].tolist() == [2, 3]
    with pytest.raises(hf.Error, match="not fit in tensor"):
        program(x[:1], 0)


def test_windows_of_rank_0(engine):
    def function(x, y):
        return lax.dynamic_slice(x, [], []), lax.dynamic_update_slice(x, y, [])

    hf.testing.assert_matches_jax(function, np.float32(1), np.float32(2), engine=engine)


def test_concatenating_unequal_sizes_stops_the_run(engine):
    text = """func.func @main(%x: tensor<1x?xf32>, %y: tensor<1x?xf32>) -> tensor<2x?xf32> {
      %0 = stablehlo.concatenate %x, %y, dim = 0
        : (tensor<1x?xf32>, tensor<1x?xf32>) -> tensor<2x?xf32>
      return %0 : tensor<2x?xf32> }"""
    program, x = hf.lower(hf.parse(text)).compile(engine), np.float32([[1, 2]])
    assert program(x, -x)[0].tolist() == [[1, 2], [-1, -2]]
    with pytest.raises(hf.Error, match="cannot join"):
        program(x, x[:, :1])


def test_a_stride_of_zero_stops_the_run(engine):
    text = """func.func @main(%x: tensor<4xf32>, %a: tensor<1xi32>, %b: tensor<1xi32>,
                              %c: tensor<1xi32>) -> tensor<?xf32> {
      %0 = stablehlo.real_dynamic_slice %x, %a, %b, %c
        : (tensor<4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
      return %0 : tensor<?xf32> }"""
    program, x = hf.lower(hf.parse(text)).compile(engine), np.float32([1, 2, 3, 4])
    assert program(x, *np.int32([[0], [4], [2]]))[0].tolist() == [1, 3]
    with pytest.raises(hf.Error, match="a stride that is not positive"):
        program(x, *np.int32([[0], [4], [0]]))


@pytest.mark.parametrize(("given", "declared"), [("3", "?"), ("?", "3")])
def test_a_sort_may_declare_other_sizes_than_its_input(given, declared, engine):
    text = f"""func.func @main(%x: tensor<{given}xi32>) -> tensor<{declared}xi32> {{
      %0 = "stablehlo.sort"(%x) ({{
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %less = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }}) {{dimension = 0}} : (tensor<{given}xi32>) -> tensor<{declared}xi32>
      return %0 : tensor<{declared}xi32> }}"""
    assert run_text(text, np.int32([3, 1, 2]), engine=engine)[0].tolist() == [1, 2, 3]
