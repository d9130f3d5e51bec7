"""Writes the samples beside it. It needs TensorFlow, which the tests themselves do not."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

HERE = Path(__file__).parent
jax.config.update("jax_traceback_in_locations_limit", 0)


def function(body, *shape, dtype=tf.float32, **options):
    signature = [tf.TensorSpec(shape, dtype, name="x")]
    return tf.function(body, autograph=False, input_signature=signature, **options)


model = tf.Module()
model.w = tf.Variable(np.arange(6, dtype=np.float32).reshape(3, 2))
model.b = tf.Variable(np.float32([1, -1]))
predict = jax2tf.convert(
    lambda w, b, x: {"y": jnp.maximum(x @ w + b, 0), "total": x.sum()},
    polymorphic_shapes=[None, None, "n, _"],
    native_serialization_platforms=["tpu", "cpu"],
    with_gradient=False,
)
scale = jax2tf.convert(lambda b, x, c: x * b + c, with_gradient=False)
signatures = {
    "serving_default": function(lambda x: predict(model.w, model.b, x), None, 3),
    "scale": function(
        lambda x: scale(model.b, tf.cast(x, tf.float32), tf.constant(0.5)), 2, dtype=tf.int32
    ),
    "plain": function(tf.math.erf, 2),
}
tf.saved_model.save(model, str(HERE / "saved_model"), signatures=signatures)

for name, body in {"without_constants": lambda x: x * x, "stripped": lambda x: x + 2}.items():
    stages = function(body, 2, jit_compile=True).experimental_get_compiler_ir(tf.ones(2))
    proto, prefix = stages(stage="optimized_hlo_proto_serialized"), sys.prefix.encode()
    # Its stack frames name this machine's files.
    (HERE / f"{name}.hlo.pb").write_bytes(proto.replace(prefix, b"." * len(prefix)))
