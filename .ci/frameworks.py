"""Checks programs of other libraries, as their users write them. It needs Diffrax and Equinox."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_frontend as hf


def solve(start, max_steps=4096):
    def predator_and_prey(t, y, args):
        return jnp.stack([1.1 * y[0] - 0.4 * y[0] * y[1], 0.1 * y[0] * y[1] - 0.4 * y[1]])

    term = diffrax.ODETerm(predator_and_prey)
    return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 5, 0.1, start, max_steps=max_steps).ys


@pytest.mark.parametrize("function", [solve, jax.grad(lambda start: solve(start).sum())])
def test_diffrax_with_its_defaults(function):
    hf.testing.assert_matches_jax(function, np.float32([10, 5]))


def test_an_error_of_diffrax_reaches_the_caller():
    program = hf.lower(lambda start: solve(start, max_steps=3), np.float32([10, 5])).compile()
    with pytest.raises(RuntimeError, match="maximum number of solver steps"):
        program(np.float32([10, 5]))


@eqx.filter_jit
def training_step(model, x, y, *, rate):
    def loss_of(model):
        return jnp.mean((jax.vmap(model)(x) - y) ** 2)

    loss, gradients = eqx.filter_value_and_grad(loss_of)(model)
    loss = eqx.error_if(loss, jnp.isnan(loss), "the loss is NaN")
    return eqx.apply_updates(model, jax.tree.map(lambda g: -rate * g, gradients)), loss


def test_an_equinox_training_step():
    ours = theirs = eqx.nn.MLP(4, 2, 16, 2, key=jax.random.key(0))
    x = np.random.default_rng(0).standard_normal((32, 4), np.float32)
    y = np.sin(x[:, :2])
    hf.testing.assert_matches_jax(training_step, ours, x, y, rate=0.1)
    program = hf.lower(training_step, ours, x, y, rate=0.1).compile()
    for _ in range(5):
        ours, loss = program(ours, x, y, rate=0.1)
        theirs, expected = training_step(theirs, x, y, rate=0.1)
        np.testing.assert_allclose(loss, expected, rtol=1e-5)
    with pytest.raises(RuntimeError, match="the loss is NaN"):
        program(ours, x * np.nan, y, rate=0.1)
    with pytest.raises(hf.Error, match="takes arguments like"):
        program(ours, x, y, rate=0.2)
