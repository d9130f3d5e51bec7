"""Copying what a rule built must give the IR that the rule would have built."""

import jax.numpy as jnp
import pytest
from support import sample

import hlo_frontend as hf
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.replay import Replay


def undone_reshapes(x, y):
    """The second of each pair of reshapes folds away, to another value each time."""
    undone = [jnp.exp(z).reshape(4, 2, 3).reshape(4, 6) for z in (x, y, x + y)]
    return undone, [jnp.sin(z).reshape(2, 2, 6).reshape(4, 6) for z in (x, y)]


def same_and_different_sources(x, y):
    wide = [z.reshape(24) for z in (x, y)]
    return wide[0] * wide[0], wide[0] * wide[1], wide[1] * wide[1], wide[1] * wide[0]


def slices_and_sums(x, y):
    return [(z[1:3] * z[:2]).reshape(3, 4).sum(0) @ z for z in (x, y, jnp.ones((4, 6)), x * y)]


def long_chain(x, y):
    for shape in [(24,), (2, 12), (2, 3, 4), (6, 4)] * 5:
        x, y = x.reshape(shape), y.reshape(shape)
    return x - y


@pytest.mark.parametrize(
    "function", [undone_reshapes, same_and_different_sources, slices_and_sums, long_chain]
)
def test_a_replay_gives_what_the_rule_gives(function, monkeypatch):
    module = hf.export(function, sample("float32", 4, 6), sample("float32", 4, 6))
    replayed, apply = [], Replay.apply
    monkeypatch.setattr(Replay, "apply", lambda *args: replayed.append(apply(*args)))
    with_replays = str(hf.lower(module))
    assert replayed
    monkeypatch.setattr(Rewriter, "_can_replay", lambda *_: False)
    assert str(hf.lower(module)) == with_replays
