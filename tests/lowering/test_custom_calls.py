import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from support import one_op, run_text, sample, tensor

import hlo_frontend as hf
from hlo_frontend.lowering.custom_calls import CUSTOM_CALLS
from hlo_frontend.testing import assert_matches_jax

X = sample("f", 4)


def call(target, attributes=""):
    return one_op(
        "stablehlo.custom_call", [X], tensor(X), f'call_target_name = "{target}"{attributes}'
    )


@pytest.fixture
def scale():
    @hf.custom_call("example.scale")
    def scale(call, b):
        return b.map(call.operands, call.elements[0], lambda x: x * call.options["factor"])

    yield
    del CUSTOM_CALLS["example.scale"]


def test_a_users_lowering_serves_calls_and_composites(scale, engine):
    text = call("example.scale", ", backend_config = {factor = 3.0 : f32}")
    np.testing.assert_array_equal(run_text(text, X, engine=engine)[0], 3 * X)
    composite = lax.composite(lambda x, factor: jnp.zeros_like(x), "example.scale")
    program = hf.lower(lambda x: composite(x, factor=2.0), X).compile(engine)
    np.testing.assert_array_equal(program(X), 2 * X)


def test_a_lowering_that_gives_the_wrong_type_is_refused(scale):
    text = one_op(
        "stablehlo.custom_call",
        [X],
        "tensor<5xf32>",
        'call_target_name = "example.scale", factor = 1',
    )
    with pytest.raises(hf.Error, match=r"gives \(tensor<4xf32>\), not the declared"):
        hf.lower(hf.parse(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (call("mine"), "@mine is not a known custom call; give it a lowering"),
        (call("custom_scale"), "@custom_scale is not a known custom call"),
        (call("cusolver_getrf"), r"export with platforms=\['cpu'\]"),
        (call("tpu_custom_call"), "give pallas_call interpret=True"),
        (call("lapack_spotrf_ffi"), "must have 1 operands, 2 results"),
        (
            one_op(
                "stablehlo.all_gather",
                [X],
                "tensor<8xf32>",
                "all_gather_dim = 0, replica_groups = dense<[[0]]> : tensor<1x1xi64>",
            ),
            "needs several devices",
        ),
        (
            """func.func @main() -> tensor<f32> {
           %t = stablehlo.create_token : !stablehlo.token
           %r:2 = "stablehlo.infeed"(%t) : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)
           return %r#0 : tensor<f32> }""",
            "'stablehlo.infeed'.*use arguments and results",
        ),
    ],
)
def test_what_one_cpu_cannot_do_is_refused_with_the_way_out(text, message):
    with pytest.raises(hf.Error, match=rf"<input>:\d+:\d+: error: .*{message}"):
        hf.lower(hf.parse(text))


def test_a_shape_assertion_fails_with_the_message_of_jax(engine):
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n"), "f")
    program = hf.lower(lambda x: x.reshape(2, -1), spec).compile(engine)
    np.testing.assert_array_equal(program(X), X.reshape(2, 2))
    with pytest.raises(hf.Error, match="Input shapes do not match the polymorphic shapes"):
        program(X[:3])


def test_top_k_of_a_symbolic_count(engine):
    def function(x, like):
        k = like.shape[0]
        return lax.top_k(x, k), lax.approx_max_k(x, k), lax.approx_min_k(x, 2, 0)

    scope = jax.export.symbolic_shape("k", constraints=["k <= 9"])
    specs = jax.ShapeDtypeStruct((4, 9), "f"), jax.ShapeDtypeStruct(scope, "f")
    exported = jax.export.export(jax.jit(function))(*specs)
    for k in (1, 4):
        assert_matches_jax(exported, sample("f", 4, 9), X[:k], engine=engine)


def test_sharding_and_collectives_on_one_device(engine):
    mesh, spec = jax.make_mesh((1,), ("i",), axis_types=(AxisType.Auto,)), PartitionSpec("i")

    @jax.shard_map(mesh=mesh, in_specs=spec, out_specs=spec)
    def local(x):
        moved = lax.ppermute(x, "i", [(0, 0)]) + lax.psum_scatter(x, "i", tiled=True)
        return lax.psum(x, "i") + lax.all_gather(x, "i", tiled=True) + moved + lax.axis_index("i")

    def function(x):
        return local(lax.with_sharding_constraint(x, NamedSharding(mesh, spec)))

    assert_matches_jax(function, X, engine=engine, also=["lower"])


SHARDY = """
sdy.mesh @mesh = <["i"=2]>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = sdy.reshard %x <@mesh, [{"i"}]> : tensor<4xf32>
  sdy.sharding_group %0 group_id=1 : tensor<4xf32>
  %1 = sdy.named_computation<"inner">(%0) (%y: tensor<4xf32>) {
    %2 = stablehlo.negate %y : tensor<4xf32>
    sdy.return %2 : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  %3 = sdy.manual_computation(%1) in_shardings=[<@mesh, [{}]>] out_shardings=[<@mesh, [{}]>] manual_axes={"i"} (%z: tensor<SIZExf32>) {
    sdy.return %z : tensor<SIZExf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  return %3 : tensor<4xf32>
}"""  # noqa: E501


def test_shardy_is_dropped_where_it_splits_no_data(engine):
    printed = str(hf.parse(SHARDY.replace("SIZE", "4")))
    np.testing.assert_array_equal(run_text(printed, X, engine=engine)[0], -X)
    with pytest.raises(hf.Error, match="is declared to give tensor<2xf32>"):
        hf.lower(hf.parse(SHARDY.replace("SIZE", "2")))


def test_the_comparator_of_an_approximate_top_k_is_not_left_behind(engine):
    lowered = jax.jit(lambda x: lax.approx_max_k(x, 2)).lower(X)
    assert_matches_jax(lowered, X, engine=engine)
    assert str(hf.lower(lowered)).count("func.func") == 1


def test_a_function_may_end_with_the_return_of_a_region(engine):
    text = "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { mhlo.return %x : tensor<4xf32> }"
    np.testing.assert_array_equal(run_text(text, X, engine=engine), [X])


def test_a_composite_with_a_region_is_its_decomposition(engine):
    text = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.composite "acme.map" %x ({
      ^bb0(%a: tensor<f32>):
        %b = stablehlo.negate %a : tensor<f32>
        stablehlo.return %b : tensor<f32>
      }) {decomposition = @negated} : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }
    func.func private @negated(%x: tensor<2xf32>) -> tensor<2xf32> {
      %0 = stablehlo.negate %x : tensor<2xf32>
      return %0 : tensor<2xf32>
    }"""
    reread = hf.parse(str(hf.parse(text)))
    assert hf.lower(reread).compile(engine)(np.float32([1, 2]))[0].tolist() == [-1, -2]
