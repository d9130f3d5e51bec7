"""Checks JAX programs on eight virtual devices. Run it as a script, since XLA must start so."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import hlo_frontend as hf

BATCH, LENGTH, WIDTH, HEADS, HEAD_SIZE, HIDDEN = 2, 8, 16, 4, 4, 32
WEIGHTS = {
    "qkv": ((3, WIDTH, HEADS, HEAD_SIZE), P(None, None, "model")),
    "out": ((HEADS, HEAD_SIZE, WIDTH), P("model")),
    "up": ((WIDTH, HIDDEN), P(None, "model")),
    "down": ((HIDDEN, WIDTH), P("model")),
}


def layer(weights, x):
    """Each device has some heads, some hidden units, and between the blocks some of the tokens."""

    def block(x, work):
        tokens = lax.all_gather(jax.nn.standardize(x), "model", axis=1, tiled=True)
        return x + lax.psum_scatter(work(tokens), "model", scatter_dimension=1, tiled=True)

    def attention(x):
        q, k, v = jnp.einsum("btd,sdhk->sbthk", x, weights["qkv"])
        heads = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        return jnp.einsum("bthk,hkd->btd", heads, weights["out"])

    return block(block(x, attention), lambda x: jax.nn.gelu(x @ weights["up"]) @ weights["down"])


def assert_ok(source, *args, **options):
    report = hf.check(source, *args, **options)
    assert report.ok, report


def check_transformer_layer(mesh, rng):
    weights = {key: rng.standard_normal(shape, "f") / 4 for key, (shape, _) in WEIGHTS.items()}
    x, tokens = rng.standard_normal((BATCH, LENGTH, WIDTH), "f"), P("data", "model")
    specs = {key: spec for key, (_, spec) in WEIGHTS.items()}
    sharded = jax.shard_map(layer, mesh=mesh, in_specs=(specs, tokens), out_specs=tokens)

    def loss(weights, x):
        y = sharded(weights, x)
        return jnp.mean(y**2), y

    assert_ok(jax.value_and_grad(loss, (0, 1), has_aux=True), weights, x)


def check_other_forms(mesh, rng):
    x = rng.standard_normal((8, 8), "f")
    assert_ok(jax.pmap(lambda x: x / lax.psum(x**2, "i"), "i"), x, engine="numpy")

    def local(x, y):
        return lax.psum(x @ y.T, "model"), lax.all_gather(y, "data", tiled=True)

    grid, specs = P("data", "model"), (P("data"), P(None, "model"))
    sharded = jax.shard_map(local, mesh=mesh, in_specs=grid, out_specs=specs, check_vma=False)
    lowered = jax.jit(sharded).lower(x, -x)
    for text in lowered.as_text(), lowered.as_text("hlo"):
        found = hf.lower(hf.parse(text)).compile("numpy")(x, -x)
        for ours, theirs in zip(found, sharded(x, -x), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)

    tiles = x.reshape(2, 4, 4, 2).swapaxes(1, 2).reshape(8, 4, 2)
    partitioned = hf.parse(lowered.compile().as_text())
    products, _ = hf.lower(partitioned).compile("numpy")(tiles, -tiles)
    np.testing.assert_allclose(np.concatenate(products[::4]), sharded(x, -x)[0], atol=1e-5)
    assert_ok(partitioned, tiles, -tiles, engine="numpy")


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    mesh = jax.make_mesh((2, 4), ("data", "model"), axis_types=(AxisType.Auto,) * 2)
    check_transformer_layer(mesh, np.random.default_rng(0))
    check_other_forms(mesh, np.random.default_rng(1))
