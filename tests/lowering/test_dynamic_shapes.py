import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import assert_matches_symbolically, sample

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
    with pytest.raises(hf.Error, match="does not fit its source"):
        program(x[:1], 0)


def test_windows_of_rank_0(engine):
    def function(x, y):
        return lax.dynamic_slice(x, [], []), lax.dynamic_update_slice(x, y, [])

    hf.testing.assert_matches_jax(function, np.float32(1), np.float32(2), engine=engine)
