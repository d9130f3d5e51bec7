import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hlo_frontend as hf
from conversion.runtime import routines


def noise(shape, dtype):
    real, imag = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_near(ours, exact):
    assert np.abs(ours - exact).max() <= 8 * np.finfo(ours.dtype).eps * np.abs(exact).max()


@pytest.fixture(autouse=True)
def without_scipy(monkeypatch):
    monkeypatch.setitem(routines.ROUTINES, "fourier.transform", None)


@pytest.mark.parametrize("target", ["linalg-ext", "upstream"])
@pytest.mark.parametrize(("name", "dtype", "shape"), [
    ("fftn", "c8", (3, 1)),
    ("fftn", "c8", (21, 60)),
    ("ifftn", "c16", (2, 143, 3)),  # fewer columns than lanes
    ("rfftn", "f4", (12, 10, 96)),
    ("rfftn", "f8", (5, 2)),
    ("rfftn", "f4", (4, 45)),
    ("irfftn", "c8", (20, 33)),
    ("ifftn", "c8", (37,)),  # a convolution
    ("irfftn", "c16", (2, 38)),
    ("rfftn", "f4", (3 * 5 * 7 * 128,)),  # as a matrix
    ("ifftn", "c8", (4096, 2)),
])  # fmt: skip
def test_a_transform_of_any_length(name, dtype, shape, target):
    x = noise(shape, dtype)
    with jax.enable_x64():
        ours = hf.lower(getattr(jnp.fft, name), x, target=target).compile()(x)
    assert_near(ours, getattr(np.fft, name)(x.astype(np.result_type(dtype, "f8"))))


def test_lines_of_a_strided_window():
    x = noise((40, 40), "c8")
    ours = hf.lower(lambda x: jnp.fft.fft2(x[::2, ::2]), x).compile()(x)
    assert_near(ours, np.fft.fft2(x[::2, ::2].astype("c16")))


def test_any_number_of_lines_and_none_spoils_its_neighbours():
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 64"), "f4")
    program = hf.lower(jnp.fft.rfft, shape).compile()
    for count in (2, 17, 3000):
        x = noise((count, 64), "f4")
        x[0] = np.nan
        assert_near(program(x)[1:], np.fft.rfft(x[1:].astype("f8")))


@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_a_tiny_transform_in_a_loop(length):
    def function(x):
        return jax.lax.fori_loop(0, 3, lambda _, y: jnp.fft.fft(y) / 2, x)

    hf.testing.assert_matches_jax(function, noise([length], "c8"))
