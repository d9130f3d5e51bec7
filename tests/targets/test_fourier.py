"""The `iree` target's Fourier transforms, which are real matrix products."""

import jax.numpy as jnp
import numpy as np
import pytest
from outside import assert_runs, with_iree
from support import sample

import hlo_frontend as hf


def transforms(x):
    spectrum = jnp.fft.rfft(x)
    return spectrum, jnp.fft.irfft(spectrum * (1 + 2j), x.shape[-1]), jnp.fft.ifft(x * 1j, axis=0)


@pytest.mark.parametrize("shape", [(1,), (2,), (512,), (3, 45), (37, 74), (20, 2, 62)], ids=str)
def test_values(shape):
    x = sample(np.float32, *shape)
    hf.testing.assert_matches_jax(transforms, x, target="iree", engine="numpy")


@pytest.mark.oracle
def test_both_parts_of_a_long_spectrum():
    def parts(x):
        spectrum = jnp.fft.rfft(x)
        return spectrum.real, spectrum.imag

    assert_runs(with_iree, parts, (sample(np.float32, 64, 256),), atol=1e-4)


@pytest.mark.oracle
@pytest.mark.parametrize("shapes", [None, ("6, n, m, 40",)], ids=["static", "dynamic"])
def test_values_through_iree(shapes):
    x = sample(np.float32, 6, 2, 3, 40)
    assert_runs(with_iree, transforms, (x,), shapes, atol=1e-4)
