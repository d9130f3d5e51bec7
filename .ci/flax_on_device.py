"""Trains a Flax model with Optax on the CPU and on the hlo device, and compares the losses.

It needs `flax` and `optax`. The training knows nothing of the device: only JAX_PLATFORMS differs.
"""

import json
import os
import subprocess
import sys
from functools import partial

import numpy as np

STEPS = 20


def train():
    import jax
    import optax
    from flax import linen as nn

    class Classifier(nn.Module):
        @nn.compact
        def __call__(self, images):
            features = nn.Conv(4, (3, 3), use_bias=False)(images)
            features = nn.gelu(nn.BatchNorm(use_running_average=False)(features))
            features = nn.max_pool(features, (2, 2), (2, 2)).reshape(len(images), -1)
            return nn.Dense(3)(nn.Dropout(0.1, deterministic=False)(features))

    model, rate = Classifier(), optax.cosine_decay_schedule(0.03, STEPS)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(rate))

    @partial(jax.jit, donate_argnums=(0, 1))
    def step(variables, state, key, images, labels):
        def loss_of(params):
            logits, statistics = model.apply(
                variables | {"params": params}, images, rngs=key, mutable="batch_stats"
            )
            loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
            return loss, statistics

        params = variables["params"]
        (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(params)
        updates, state = optimizer.update(gradients, state, params)
        return statistics | {"params": optax.apply_updates(params, updates)}, state, loss

    images = jax.random.normal(jax.random.key(1), (32, 8, 8, 1))
    labels = images[:, :3].sum((2, 3)).argmax(1)
    variables = model.init(jax.random.key(0), images)
    state, losses = optimizer.init(variables["params"]), []
    for key in jax.random.split(jax.random.key(2), STEPS):
        variables, state, loss = step(variables, state, key, images, labels)
        losses.append(float(loss))
    print(json.dumps([loss.device.device_kind, losses]))


def losses_on(platform):
    environment = os.environ | {"JAX_PLATFORMS": platform}
    printed = subprocess.check_output([sys.executable, __file__, "train"], env=environment)
    kind, losses = json.loads(printed)
    assert kind.startswith(platform), f"it ran on {kind}"
    print(f"{kind}: the loss goes from {losses[0]:.6f} to {losses[-1]:.6f}")
    return losses


if __name__ == "__main__":
    if sys.argv[1:] == ["train"]:
        train()
    else:
        theirs, ours = losses_on("cpu"), losses_on("hlo")
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
        assert ours[-1] < ours[0] / 2, "the model does not learn"
