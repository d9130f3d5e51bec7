"""Saves real jax2tf models with TensorFlow, lowers them, and compares with TensorFlow and XLA.

It needs TensorFlow beside this package and its `saved-model` extra.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
from jax.experimental import jax2tf

import hlo_frontend as hf

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def predict(layers, x):
    for layer in layers:
        x = jnp.tanh(x @ layer["w"] + layer["b"])
    return {"best": jnp.argmax(x, -1), "scores": jax.nn.softmax(x)}


def save(folder, batch, platforms):
    sizes = (8, 16), (16, 16), (16, 4)
    layers = [{"w": tf.Variable(normal(m, n)), "b": tf.Variable(normal(n))} for m, n in sizes]
    converted = jax2tf.convert(
        predict,
        polymorphic_shapes=[None, f"{batch or 'n'}, 8"],
        native_serialization_platforms=platforms,
    )
    model = tf.Module()
    model.weights = tf.nest.flatten(layers)
    model.serve = tf.function(
        lambda x: converted(layers, x),
        autograph=False,
        input_signature=[tf.TensorSpec([batch, 8], tf.float32, name="x")],
    )
    tf.saved_model.save(model, str(folder), signatures=model.serve)
    return model.serve


def main():
    x = normal(5, 8)
    for batch, platforms in (5, ["cpu"]), (None, ["tpu", "cpu"]):
        with TemporaryDirectory() as folder:
            expected = save(Path(folder), batch, platforms)(x)
            best, scores = hf.lower(folder).compile()(x)
            np.testing.assert_array_equal(best, expected["best"])
            np.testing.assert_allclose(scores, expected["scores"], rtol=1e-5, atol=1e-6)
            report = hf.check(folder, x)
            assert report.ok, report
        print(
            f"a SavedModel for {' and '.join(platforms)}, with a batch of {batch or 'any size'}: ok"
        )


if __name__ == "__main__":
    main()
