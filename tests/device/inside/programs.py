"""Programs give on the device what they give on XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback

import hlo_frontend as hf
from conversion.child import Child
from hlo_frontend.checking.functions import call_on_xla
from hlo_frontend.checking.oracle import OracleError

X = np.float32([3, -1, 2, 0.5])
MATRIX = np.float32([[4, 1, 0], [1, 3, 1], [0, 1, 2]])
WEIGHTS = np.arange(1 << 16, dtype=np.float32)

EXPORTED_SHAPE = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)


def with_a_ref(x):
    ref = jax.new_ref(jnp.asarray(x))
    for _ in range(3):
        jax.jit(lambda ref: ref.__setitem__(0, ref[1] + ref[0]))(ref)
    return ref[...]


def with_a_token(x):
    _, y = jax.jit(lambda token, x: (jax.lax.after_all(token), x + 1))(jax.lax.create_token(), x)
    return y


def through_a_symbolic_export(x):
    return jax.export.export(jax.jit(lambda x: x[1:] * x.shape[0]))(EXPORTED_SHAPE).call(x)


def in_64_bits(x):
    with jax.enable_x64():
        return np.asarray(jnp.asarray(x, np.float64) + 1e-12) - x


def on_a_mesh(x):
    mesh = jax.sharding.Mesh([jnp.zeros(1).device], "i")
    total = jax.shard_map(
        lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P()
    )
    return jax.jit(total)(x)


def longer(function, *, id):
    return pytest.param(function, id=id, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x: jnp.sort(jnp.asarray(x) * 2)[::-1], id="eager"),
        pytest.param(jax.jit(lambda x: (x, x, x[:0], x > 0, 1)), id="odd results"),
        pytest.param(jax.jit(lambda x: (x[0] * WEIGHTS)[::999]), id="large constant"),
        pytest.param(lambda x: jnp.linalg.solve(MATRIX, x[:3]), id="solve"),
        with_a_ref,
        with_a_token,
        through_a_symbolic_export,
        in_64_bits,
        on_a_mesh,
        longer(lambda x: jax.random.normal(jax.random.key(1), (5,)), id="random"),
        longer(jax.grad(lambda x: jnp.linalg.eigvalsh(jnp.diag(x))[-1]), id="eigh"),
        longer(lambda x: jnp.linalg.svd(MATRIX, compute_uv=False), id="svd"),
        longer(lambda x: jnp.fft.fft(x), id="fft"),
        longer(lambda x: jax.lax.scan(lambda a, b: (a * b, a), 1.0, x), id="scan"),
        longer(lambda x: (jax.lax.top_k(x, 2), jax.lax.lgamma(x + 5)), id="chlo"),
    ],
)
def test_a_program_matches_xla(function):
    ours = jax.tree.leaves(function(X))
    assert all("hlo" in x.devices().pop().device_kind for x in ours if isinstance(x, jax.Array))
    for our, their in zip(ours, jax.tree.leaves(call_on_xla(function, [X], {})), strict=True):
        assert our.dtype == their.dtype
        np.testing.assert_allclose(our, their, rtol=1e-5)


def test_callbacks_run_in_order(capsys):
    def record(x):
        print("io", x)
        return np.uint8(200)

    @jax.jit
    def function(x):
        jax.debug.print("first {}", x, ordered=True)
        count = io_callback(record, jax.ShapeDtypeStruct((), np.uint8), x, ordered=True)
        jax.debug.print("last {}", count, ordered=True)
        return jax.pure_callback(lambda x: jnp.negative(x), x, x) + count

    assert [int(function(i)) for i in (1, 2)] == [199, 198]
    jax.effects_barrier()
    assert capsys.readouterr().out == "first 1\nio 1\nlast 200\nfirst 2\nio 2\nlast 200\n"


@pytest.mark.slow
def test_checkify_reports_its_check():
    def function(x):
        checkify.check(x > 0, "{} is not positive", x)

    assert "-2 is not positive" in jax.jit(checkify.checkify(function))(-2)[0].get()


def test_the_client_compiles_a_text():
    device = jax.devices()[0]
    program = device.client.compile_and_load(jax.jit(jnp.negative).lower(X).as_text(), [device])
    np.testing.assert_array_equal(program.execute([jnp.asarray(X)])[0], -X)


def test_compiling_leaves_a_lowered_function_as_it_was():
    lowered = jax.jit(lambda x: x * 3).lower(X)
    before = lowered.as_text()
    np.testing.assert_array_equal(lowered.compile()(X), X * 3)
    assert lowered.as_text() == before


@pytest.mark.parametrize("place", [jnp.asarray, lambda x: jax.device_put(x, jax.devices()[0])])
def test_check_compares_with_xla(place):
    """A fault in a lowering is on the device too, where a comparison would not show it."""
    with hf.extend.scope():
        hf.extend.scalar_lowering("stablehlo.cosine")(lambda x: x)
        function = jax.jit(lambda x: jax.lax.cos(x))
        np.testing.assert_array_equal(function(place(X)), X)
        assert not hf.check(function, place(X)).ok


def test_a_function_that_is_tied_to_the_device_is_no_reference():
    tied = jax.jit(jnp.negative, out_shardings=jnp.asarray(X).sharding)
    with pytest.raises(OracleError, match="on the hlo device"):
        call_on_xla(tied, [X], {})
    with pytest.raises(OracleError, match="a Ref on the hlo device"):
        hf.check(lambda ref: ref.__setitem__(0, 1.0), jax.new_ref(jnp.asarray(X)))


def test_our_children_are_not_on_the_device():
    assert Child().call(eval, "__import__('os').environ['JAX_PLATFORMS']") == "cpu"
