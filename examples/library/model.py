"""A small classifier for `main.c` to call. Its weights become constants of the library."""

import jax
import jax.numpy as jnp
import numpy as np

CENTRES = np.float32([[0, 0], [4, 0], [0, 4]])


def classify(points):
    """For each point, the classes from the nearest to the farthest, and how likely each is."""
    scores = -jnp.square(points[:, None] - CENTRES).sum(-1)
    return {"ranking": jnp.argsort(-scores), "odds": jax.nn.softmax(scores)}
