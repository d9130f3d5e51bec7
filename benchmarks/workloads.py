"""Realistic JAX programs for conformance tests and benchmarks.

``WORKLOADS`` maps a name to a builder. A builder returns ``(fn, args)``: ``fn`` can be
given to ``jax.jit`` and ``args`` is a tuple of pytrees of seeded NumPy arrays. Weights
are always arguments, never constants captured by ``fn``.

Two correct compilers agree on every floating-point result to ``RTOL`` and ``ATOL`` and
on every integer or boolean result exactly. To keep that true, no discrete choice (a
sort order, a pooling winner, a rounding) depends on a value whose last bits can differ
between compilers. Results are also scaled to lie well above ``ATOL``, so that a wrong
answer cannot pass by being small.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

__all__ = ["ATOL", "RTOL", "WORKLOADS", "Program", "deep_transformer"]

RTOL = 1e-3
ATOL = 1e-3

Tree = Any
Program = tuple[Callable[..., Any], tuple[Any, ...]]
F32 = NDArray[np.float32]


def _normal(rng: np.random.Generator, *shape: int, scale: float = 1.0) -> F32:
    return (scale * rng.standard_normal(shape)).astype(np.float32)


def _weight(rng: np.random.Generator, *shape: int) -> F32:
    """Weights that preserve variance; the last axis is the output axis."""
    return _normal(rng, *shape, scale=float(np.prod(shape[:-1])) ** -0.5)


def _dense_params(rng: np.random.Generator, *shape: int) -> Tree:
    return {"w": _weight(rng, *shape), "b": _normal(rng, shape[-1], scale=0.1)}


def _norm_params(rng: np.random.Generator, width: int) -> Tree:
    gain = 1 + _normal(rng, width, scale=0.1)
    return {"gain": gain, "bias": _normal(rng, width, scale=0.1)}


def _dense(p: Tree, x: Array) -> Array:
    return x @ p["w"] + p["b"]


def _layer_norm(p: Tree, x: Array) -> Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return centred * lax.rsqrt(variance + 1e-5) * p["gain"] + p["bias"]


def _conv(x: Array, w: Array, stride: int = 1) -> Array:
    return lax.conv_general_dilated(
        x, w, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _max_pool(x: Array) -> Array:
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def _mean_pool(x: Array) -> Array:
    return lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4


def _summed_cross_entropy(logits: Array, labels: Array) -> Array:
    log_probs = jax.nn.log_softmax(logits)
    return -jnp.take_along_axis(log_probs, labels[..., None], axis=-1).sum()


def mlp() -> Program:
    """Four dense layers with ReLU between them."""
    rng = np.random.default_rng(1)
    shapes = [(784, 512), (512, 512), (512, 256), (256, 10)]

    def fn(layers: Tree, x: Array) -> Array:
        for layer in layers[:-1]:
            x = jax.nn.relu(_dense(layer, x))
        return _dense(layers[-1], x)

    return fn, ([_dense_params(rng, *s) for s in shapes], _normal(rng, 256, 784))


def _gpt_params(
    rng: np.random.Generator, *, layers: int, width: int, vocab: int, length: int
) -> Tree:
    def block() -> Tree:
        return {
            "norm1": _norm_params(rng, width),
            "qkv": _dense_params(rng, width, 3 * width),
            "out": _dense_params(rng, width, width),
            "norm2": _norm_params(rng, width),
            "up": _dense_params(rng, width, 4 * width),
            "down": _dense_params(rng, 4 * width, width),
        }

    return {
        "tokens": _normal(rng, vocab, width),
        "positions": _normal(rng, length, width, scale=0.3),
        "blocks": [block() for _ in range(layers)],
        "norm": _norm_params(rng, width),
        "head": _weight(rng, width, vocab),
    }


def _gpt_logits(params: Tree, tokens: Array, heads: int) -> Array:
    x = params["tokens"][tokens] + params["positions"]
    batch, length, width = x.shape
    causal = jnp.tril(jnp.ones((length, length), dtype=bool))
    for block in params["blocks"]:
        qkv = _dense(block["qkv"], _layer_norm(block["norm1"], x))
        q, k, v = jnp.split(qkv.reshape(batch, length, 3 * heads, -1), 3, axis=2)
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * (width // heads) ** -0.5
        weights = jax.nn.softmax(jnp.where(causal, scores, -1e30))
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, v)
        x = x + _dense(block["out"], mixed.reshape(batch, length, width))
        hidden = jax.nn.gelu(_dense(block["up"], _layer_norm(block["norm2"], x)))
        x = x + _dense(block["down"], hidden)
    return _layer_norm(params["norm"], x) @ params["head"]


def gpt_forward() -> Program:
    """Logits of a four-layer decoder-only transformer."""
    rng = np.random.default_rng(2)
    params = _gpt_params(rng, layers=4, width=128, vocab=512, length=128)

    def fn(params: Tree, tokens: Array) -> Array:
        return _gpt_logits(params, tokens, heads=4)

    return fn, (params, rng.integers(0, 512, (2, 128), dtype=np.int32))


def _gpt_training(
    *, layers: int, width: int, heads: int, vocab: int, batch: int, length: int
) -> Program:
    rng = np.random.default_rng(3)
    params = _gpt_params(rng, layers=layers, width=width, vocab=vocab, length=length)
    # The optimiser state is that of a run in progress. From an all-zero state Adam
    # moves by sign(gradient), which is ill conditioned where the gradient is near zero.
    state = {
        "step": np.array(100, dtype=np.int32),
        "mean": jax.tree.map(lambda p: _normal(rng, *p.shape, scale=0.1), params),
        "square": jax.tree.map(lambda p: 0.1 + _normal(rng, *p.shape) ** 2, params),
    }

    def loss_fn(params: Tree, tokens: Array) -> Array:
        logits = _gpt_logits(params, tokens[:, :-1], heads)
        return _summed_cross_entropy(logits, tokens[:, 1:])

    def fn(params: Tree, state: Tree, tokens: Array) -> Tree:
        loss, grads = jax.value_and_grad(loss_fn)(params, tokens)
        step = state["step"] + 1
        mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["mean"], grads)
        square = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, state["square"], grads)
        t = step.astype(loss.dtype)
        rate = 0.1 * jnp.sqrt(1 - 0.99**t) / (1 - 0.9**t)
        params = jax.tree.map(
            lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), params, mean, square
        )
        return loss, params, {"step": step, "mean": mean, "square": square}

    tokens = rng.integers(0, vocab, (batch, length + 1), dtype=np.int32)
    return fn, (params, state, tokens)


def gpt_train_step() -> Program:
    """Loss, gradient and Adam update of a three-layer transformer."""
    return _gpt_training(layers=3, width=96, heads=4, vocab=256, batch=2, length=64)


def deep_transformer(layers: int) -> Program:
    """An unrolled training step of tiny width, for measuring conversion speed.

    Each layer adds about 500 operations to the exported module: 3 layers give about
    2,000 and 190 layers about 100,000.
    """
    if layers < 1:
        raise ValueError(f"layers must be at least 1, got {layers}")
    return _gpt_training(layers=layers, width=8, heads=2, vocab=16, batch=2, length=4)


def cnn_forward() -> Program:
    """Convolutions with a residual connection, max pooling and mean pooling."""
    rng = np.random.default_rng(4)
    params = {
        "stem": _dense_params(rng, 5, 5, 3, 32),
        "residual": _dense_params(rng, 3, 3, 32, 32),
        "strided": _dense_params(rng, 3, 3, 32, 64),
        "head": _dense_params(rng, 4 * 4 * 64, 10),
    }

    def layer(p: Tree, x: Array, stride: int = 1) -> Array:
        return jax.nn.relu(_conv(x, p["w"], stride) + p["b"])

    def fn(params: Tree, images: Array) -> Array:
        x = _max_pool(layer(params["stem"], images))
        x = x + layer(params["residual"], x)
        x = _mean_pool(layer(params["strided"], x, stride=2))
        return _dense(params["head"], x.reshape(x.shape[0], -1))

    return fn, (params, _normal(rng, 32, 32, 32, 3))


def cnn_grad() -> Program:
    """Gradient of a classifier through max pooling and a strided convolution."""
    rng = np.random.default_rng(5)
    # Images and first-layer weights are short binary fractions, so the first layer is
    # exact in any summation order. A finer offset per position then rules out ties
    # within a pooling window, and every compiler picks the same winner.
    images = (np.round(_normal(rng, 16, 32, 32, 3) * 16) / 16).astype(np.float32)
    row, column = np.indices((32, 32, 1))[:2]
    params = {
        "stem": (np.round(_weight(rng, 3, 3, 3, 16) * 64) / 64).astype(np.float32),
        "offset": ((2 * (row % 2) + column % 2) / 4096).astype(np.float32),
        "strided": _dense_params(rng, 3, 3, 16, 32),
        "head": _dense_params(rng, 4 * 4 * 32, 10),
    }

    def loss_fn(params: Tree, images: Array, labels: Array) -> Array:
        x = jnp.tanh(_max_pool(_conv(images, params["stem"]) + params["offset"]))
        x = _conv(x, params["strided"]["w"], stride=2) + params["strided"]["b"]
        x = _mean_pool(jax.nn.silu(x))
        logits = _dense(params["head"], x.reshape(x.shape[0], -1))
        return _summed_cross_entropy(logits, labels)

    labels = rng.integers(0, 10, 16, dtype=np.int32)
    return jax.value_and_grad(loss_fn), (params, images, labels)


def conv_variants() -> Program:
    """Depthwise, grouped, dilated and transposed convolutions, with channels first."""
    rng = np.random.default_rng(20)

    def kernel(*shape: int) -> F32:
        return _normal(rng, *shape, scale=float(np.prod(shape[1:])) ** -0.5)

    def fn(kernels: Tree, x: Array) -> Array:
        def layer(name: str, x: Array, **options: Any) -> Array:
            return lax.conv_general_dilated(x, kernels[name], (1, 1), **options)

        x = jax.nn.relu(layer("depthwise", x, padding="SAME", feature_group_count=32))
        x = jax.nn.relu(layer("grouped", x, padding="SAME", feature_group_count=4))
        x = jax.nn.relu(layer("dilated", x, padding="SAME", rhs_dilation=(2, 2)))
        return layer("transposed", x, padding=[(2, 2)] * 2, lhs_dilation=(2, 2))

    kernels = {
        "depthwise": kernel(32, 1, 3, 3),
        "grouped": kernel(64, 8, 3, 3),
        "dilated": kernel(32, 64, 3, 3),
        "transposed": kernel(16, 32, 4, 4),
    }
    return fn, (kernels, _normal(rng, 4, 32, 28, 28))


def cached_decoding() -> Program:
    """Two transformer layers read 48 tokens in turn, and keep their keys and values in a cache."""
    rng = np.random.default_rng(21)
    batch, length, heads, width = 2, 48, 4, 128
    params = _gpt_params(rng, layers=2, width=width, vocab=512, length=length)

    def fn(params: Tree, tokens: Array) -> Array:
        def step(caches: Tree, at: Array) -> Tree:
            x, updated = params["tokens"][tokens[:, at]] + params["positions"][at], []
            for block, (keys, values) in zip(params["blocks"], caches, strict=True):
                qkv = _dense(block["qkv"], _layer_norm(block["norm1"], x))
                q, k, v = jnp.split(qkv.reshape(batch, 3 * heads, -1), 3, axis=1)
                keys = lax.dynamic_update_index_in_dim(keys, k, at, 2)
                values = lax.dynamic_update_index_in_dim(values, v, at, 2)
                scores = jnp.einsum("bhd,bhkd->bhk", q, keys) * (width // heads) ** -0.5
                weights = jax.nn.softmax(jnp.where(jnp.arange(length) <= at, scores, -1e30))
                mixed = jnp.einsum("bhk,bhkd->bhd", weights, values)
                x = x + _dense(block["out"], mixed.reshape(batch, width))
                hidden = jax.nn.gelu(_dense(block["up"], _layer_norm(block["norm2"], x)))
                x = x + _dense(block["down"], hidden)
                updated.append((keys, values))
            return updated, _layer_norm(params["norm"], x) @ params["head"]

        empty = jnp.zeros((batch, heads, length, width // heads), params["head"].dtype)
        return lax.scan(step, [(empty, empty)] * 2, jnp.arange(length))[1]

    return fn, (params, rng.integers(0, 512, (batch, length), dtype=np.int32))


def lstm_scan() -> Program:
    """An LSTM run over 128 time steps with ``lax.scan``."""
    rng = np.random.default_rng(6)
    hidden = 128

    def fn(params: Tree, inputs: Array) -> Tree:
        def cell(carry: Tree, x: Array) -> Tree:
            h, c = carry
            gates = _dense(params, jnp.concatenate([x, h], axis=-1))
            i, f, g, o = jnp.split(gates, 4, axis=-1)
            c = jax.nn.sigmoid(f + 1) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        zeros = jnp.zeros((inputs.shape[1], hidden), inputs.dtype)
        return lax.scan(cell, (zeros, zeros), inputs)

    return fn, (_dense_params(rng, 64 + hidden, 4 * hidden), _normal(rng, 128, 16, 64))


def gelu_chain() -> Program:
    """A chain of elementwise operations that should fuse into one loop nest."""
    rng = np.random.default_rng(7)

    def fn(x: Array, gate: Array, bias: Array) -> Array:
        y = jax.nn.gelu(x + bias) * jax.nn.sigmoid(gate)
        return jnp.clip(jax.nn.gelu(1.5 * y - 0.25, approximate=False) + x, -3, 3)

    shape = (1024, 2048)
    return fn, (_normal(rng, *shape), _normal(rng, *shape), _normal(rng, shape[1]))


def softmax_layernorm() -> Program:
    """Row reductions broadcast back over their rows."""
    rng = np.random.default_rng(8)

    def fn(params: Tree, x: Array) -> Tree:
        y = _layer_norm(params, x)
        return y, jax.nn.softmax(y) * x.shape[-1], jax.nn.logsumexp(x, axis=-1)

    return fn, (_norm_params(rng, 768), _normal(rng, 2048, 768, scale=2.0))


def sort_argsort() -> Program:
    """A row sort, a stable argsort with many equal keys, and a two-key sort."""
    rng = np.random.default_rng(9)

    def fn(rows: Array, major: Array, minor: Array) -> Tree:
        by_two_keys = lax.sort((major, minor), num_keys=2)
        return jnp.sort(rows, axis=-1), jnp.argsort(major), by_two_keys

    major = rng.integers(-50, 50, 20_000, dtype=np.int32)
    return fn, (_normal(rng, 64, 512), major, _normal(rng, 20_000))


def top_k() -> Program:
    """The 40 largest of 32,000 distinct logits per row, renormalised."""
    rng = np.random.default_rng(10)
    levels = np.linspace(-8, 8, 32_000, dtype=np.float32)

    def fn(logits: Array) -> Tree:
        values, indices = lax.top_k(logits, 40)
        return values, indices, jax.nn.softmax(values)

    return fn, (np.stack([rng.permutation(levels) for _ in range(64)]),)


def message_passing() -> Program:
    """Two graph layers that aggregate with ``segment_sum`` and ``segment_max``."""
    rng = np.random.default_rng(11)
    nodes, edges, width = 4096, 32_768, 32

    def fn(layers: Tree, x: Array, senders: Array, receivers: Array) -> Array:
        degree = jax.ops.segment_sum(jnp.ones(edges, x.dtype), receivers, nodes)
        for layer in layers:
            messages = x[senders]
            total = jax.ops.segment_sum(messages, receivers, nodes)
            peak = jax.ops.segment_max(messages, receivers, nodes)
            mean = total / jnp.maximum(degree, 1)[:, None]
            features = jnp.concatenate([x, mean, jnp.maximum(peak, 0)], axis=-1)
            x = jnp.tanh(_dense(layer, features))
        return x

    layers = [_dense_params(rng, 3 * width, width) for _ in range(2)]
    senders, receivers = rng.integers(0, nodes, (2, edges), dtype=np.int32)
    return fn, (layers, _normal(rng, nodes, width), senders, receivers)


def embedding_bag() -> Program:
    """Weighted bags of table rows; an out-of-range id is padding and reads as zero."""
    rng = np.random.default_rng(12)
    rows = 50_000

    def fn(table: Array, ids: Array, weights: Array) -> Array:
        vectors = jnp.take(table, ids, axis=0, mode="fill", fill_value=0)
        return (vectors * weights[..., None]).sum(axis=1)

    ids = rng.integers(0, rows, (2048, 24), dtype=np.int32)
    ids[rng.random(ids.shape) < 0.2] = rows
    return fn, (_normal(rng, rows, 64), ids, _normal(rng, 2048, 24))


def stft() -> Program:
    """Log-power spectrogram from windowed frames of 512 samples."""
    rng = np.random.default_rng(13)

    def fn(audio: Array, window: Array) -> Array:
        starts = jnp.arange(0, audio.shape[-1] - window.size + 1, 128)
        frames = audio[:, starts[:, None] + jnp.arange(window.size)]
        return jnp.log1p(jnp.abs(jnp.fft.rfft(frames * window)) ** 2)

    return fn, (_normal(rng, 8, 32_000), np.hanning(512).astype(np.float32))


def fft_convolution() -> Program:
    """Convolution by real FFTs of length 3000, and a complex 2-D filter of 96 x 101."""
    rng = np.random.default_rng(14)

    def fn(signals: Array, taps: Array, images: Array, response: Array) -> Tree:
        n = signals.shape[-1] + taps.shape[-1] - 1
        spectrum = jnp.fft.rfft(signals, n) * jnp.fft.rfft(taps, n)
        filtered = jnp.fft.ifft2(jnp.fft.fft2(images) * response)
        return jnp.fft.irfft(spectrum, n), filtered.real, filtered.imag

    signals, taps = _normal(rng, 64, 2744), _normal(rng, 64, 257, scale=1 / 16)
    return fn, (signals, taps, _normal(rng, 8, 96, 101), _normal(rng, 96, 101))


def random_sampling() -> Program:
    """Threefry draws from several distributions, and a random permutation."""

    def fn(key_data: Array) -> Tree:
        keys = jax.random.split(jax.random.wrap_key_data(key_data), 5)
        shape = (256, 512)
        return (
            jax.random.uniform(keys[0], shape, jnp.float32),
            jax.random.normal(keys[1], shape, jnp.float32),
            jax.random.bernoulli(keys[2], jnp.float32(0.25), shape),
            jax.random.randint(keys[3], shape, 0, 1000, jnp.int32),
            jax.random.permutation(keys[4], 4096),
        )

    return fn, (np.array([0, 15], dtype=np.uint32),)


def cumulative() -> Program:
    """Running sums, products, maxima and log-sum-exps along either axis."""
    rng = np.random.default_rng(16)

    def fn(x: Array, counts: Array) -> Tree:
        return (
            jnp.cumsum(x, axis=1),
            jnp.cumprod(1 + 0.01 * x, axis=0),
            lax.cummax(x, axis=1, reverse=True),
            lax.cumlogsumexp(x, axis=0),
            jnp.cumsum(counts),
        )

    return fn, (_normal(rng, 128, 512), rng.integers(0, 9, 32_768, dtype=np.int32))


def heat_stencil() -> Program:
    """Explicit steps of the heat equation in a ``fori_loop`` with a run-time bound."""
    rng = np.random.default_rng(17)

    def fn(field: Array, source: Array, steps: Array) -> Array:
        def step(_: Array, u: Array) -> Array:
            around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            inner = 0.2 * (u[1:-1, 1:-1] + around) + source
            return u.at[1:-1, 1:-1].set(inner)

        return lax.fori_loop(0, steps, step, field)

    field, source = _normal(rng, 256, 256), _normal(rng, 254, 254, scale=0.2)
    return fn, (field, source, np.array(100, dtype=np.int32))


def int8_matmul() -> Program:
    """Two int8 layers with int32 accumulators and per-channel requantisation."""
    rng = np.random.default_rng(18)

    def layer(n_in: int, n_out: int) -> Tree:
        return {
            "w": rng.integers(-127, 128, (n_in, n_out), dtype=np.int8),
            "b": rng.integers(-5000, 5000, n_out, dtype=np.int32),
            "multiplier": rng.integers(20, 60, n_out, dtype=np.int32),
        }

    def fn(layers: Tree, x: Array) -> Tree:
        # Scaling by a power of two is exact, so rounding is the same everywhere.
        q = jnp.clip(jnp.round(x * 32), -128, 127).astype(jnp.int8)
        for p in layers:
            total = jnp.matmul(q, p["w"], preferred_element_type=jnp.int32) + p["b"]
            scaled = (total * p["multiplier"] + (1 << 15)) >> 16
            q = jnp.clip(scaled, -128, 127).astype(jnp.int8)
        return q, q.astype(x.dtype) / 32

    return fn, ([layer(512, 512), layer(512, 256)], _normal(rng, 512, 512))


def cholesky_solve() -> Program:
    """Batched ridge regression through a Cholesky factor, with its log-determinant."""
    rng = np.random.default_rng(19)

    def solve(design: Array, targets: Array) -> Tree:
        gram = design.T @ design + jnp.eye(design.shape[1], dtype=design.dtype)
        factor = jnp.linalg.cholesky(gram)
        weights = jax.scipy.linalg.cho_solve((factor, True), design.T @ targets)
        return weights, 2 * jnp.log(jnp.diagonal(factor)).sum()

    design = _normal(rng, 8, 256, 128, scale=1 / 16)
    return jax.vmap(solve), (design, _normal(rng, 8, 256, 16))


WORKLOADS: dict[str, Callable[[], Program]] = {
    builder.__name__: builder
    for builder in (
        mlp,
        gpt_forward,
        gpt_train_step,
        cnn_forward,
        cnn_grad,
        conv_variants,
        cached_decoding,
        lstm_scan,
        gelu_chain,
        softmax_layernorm,
        sort_argsort,
        top_k,
        message_passing,
        embedding_bag,
        stft,
        fft_convolution,
        random_sampling,
        cumulative,
        heat_stencil,
        int8_matmul,
        cholesky_solve,
    )
}
