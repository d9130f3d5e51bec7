"""Keeps an attention block as one library call, and binds that call for the engines.

python examples/custom_attention.py
hlo-frontend check model.mlir --plugin examples/custom_attention.py
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import hlo_frontend as hf
from hlo_frontend.extend import custom_call, routine


@custom_call("example.attention")
def lower_attention(call, builder):
    """Takes the place of the composite's decomposition."""
    call.expect(operands=3, results=1)
    return call.to_library("example.attention", scale=call.option("scale", float))


@routine("example.attention")
def run_attention(inputs, outputs, options):
    """What both engines call. A real one would hand the arrays to a tuned kernel."""
    queries, keys, values = inputs
    scores = queries @ keys.T * float(options["scale"])
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    outputs[0][...] = weights / weights.sum(axis=-1, keepdims=True) @ values


@partial(jax.lax.composite, name="example.attention")
def attention(queries, keys, values, *, scale):
    return jax.nn.softmax(queries @ keys.T * scale) @ values


def block(x):
    return jnp.tanh(x + attention(x, 2 * x, x, scale=0.25))


if __name__ == "__main__":
    x = np.random.default_rng(0).standard_normal((8, 16), np.float32)
    print(hf.lower(block, x))
    hf.testing.assert_matches_jax(block, x)
    print("agrees with JAX")
