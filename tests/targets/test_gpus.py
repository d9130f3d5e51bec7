"""Our output compiles for IREE's GPU targets, which needs no GPU."""

import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from oracles import tool
from outside import run
from support import sample

import hlo_frontend as hf

pytestmark = pytest.mark.oracle
FLAGS = {
    "cuda": ("--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"),
    "vulkan": ("--iree-hal-target-device=vulkan",),
}
X = sample(np.float32, 32, 32)


def compiled(function, args, device, *flags):
    text = str(hf.lower(function, *args, target="iree"))
    return run(tool("iree-compile"), "-", *FLAGS[device], *flags, stdin=text)


def one_of_each(x, weights):
    looped = lax.scan(lambda pair, row: ((pair[1], pair[0] + row), pair[0]), (x[0], x[0]), x)
    image = lax.conv(x.reshape(1, 4, 16, 16), x[:, :16].reshape(32, 4, 2, 2), (1, 1), "SAME")
    quantized = x[:1] @ (weights * x[:, :1]).T
    spectrum = abs(jnp.fft.fft(x * 1j, axis=0))
    return jnp.argsort(x), jnp.sort(x[0]), lax.top_k(x, 2), looped, image, quantized, spectrum


@pytest.mark.parametrize("device", FLAGS)
def test_compiles(device, tmp_path):
    compiled(one_of_each, (X, sample(np.int8, 32, 32)), device, "-o", tmp_path / "code.vmfb")


@pytest.mark.parametrize("device", FLAGS)
def test_our_loops_get_one_thread_in_each_workgroup(device):
    text = compiled(jnp.sort, (X,), device, "--compile-to=executable-configurations")
    assert set(re.findall(r"workgroup_size = (\[.*?\])", text)) == {"[1, 1, 1]"}
