"""Checks SmolLM2-135M-Instruct in bf16, with its published weights. It needs the `gpt2` extra."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.flax import load_file
from tokenizers import Tokenizer

import hlo_frontend as hf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONFIG = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())


def normalized(x, weight):
    wide = x.astype(jnp.float32)
    scale = jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + CONFIG["rms_norm_eps"])
    return (wide * scale).astype(x.dtype) * weight


def rotated(x):
    half = x.shape[-1] // 2
    angles = jnp.arange(len(x))[:, None, None] * CONFIG["rope_theta"] ** (-jnp.arange(half) / half)
    cos, sin = jnp.cos(angles).astype(x.dtype), jnp.sin(angles).astype(x.dtype)
    first, second = x[..., :half], x[..., half:]
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def layer(x, weight):
    size = CONFIG["hidden_size"] // CONFIG["num_attention_heads"]
    h = normalized(x, weight("input_layernorm"))
    q, k, v = ((h @ weight(f"self_attn.{name}_proj").T).reshape(len(x), -1, size) for name in "qkv")
    attended = jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
    x += attended.reshape(x.shape) @ weight("self_attn.o_proj").T
    h = normalized(x, weight("post_attention_layernorm"))
    gated = jax.nn.silu(h @ weight("mlp.gate_proj").T) * (h @ weight("mlp.up_proj").T)
    return x + gated @ weight("mlp.down_proj").T


def logits(weights, tokens):
    x = weights["model.embed_tokens.weight"][tokens]
    for i in range(CONFIG["num_hidden_layers"]):
        x = layer(x, lambda name, i=i: weights[f"model.layers.{i}.{name}.weight"])
    return normalized(x, weights["model.norm.weight"]) @ weights["model.embed_tokens.weight"].T


weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
tokens = np.int32(tokenizer.encode("It is well known that the capital city of France is").ids)
print(report := hf.check(logits, weights, tokens))
word = tokenizer.decode(
    [int(hf.lower(logits, weights, tokens).compile()(weights, tokens)[-1].argmax())]
)
print(f"the next word is {word!r}")
assert report.ok and word.strip() == "Paris"
