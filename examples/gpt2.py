"""Lowers GPT-2 from its published weights, and continues a text on JAX, natively and on IREE.

It needs `pip install '.[gpt2,oracles]'`. The exit status is 1 unless all give the same tokens.
"""

import argparse
import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import snapshot_download
from jax import lax
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import hlo_frontend as hf

MOST_IR_BYTES = 1_000_000


def next_logits(config, gpt2, token, position, caches):
    """Reads one token. `caches` has the keys and the values of each layer, for all positions."""

    def norm(x, name):
        x = (x - x.mean()) * lax.rsqrt(x.var() + config["layer_norm_epsilon"])
        return x * gpt2[f"{name}.weight"] + gpt2[f"{name}.bias"]

    def dense(x, name):
        return jnp.dot(x, gpt2[f"{name}.weight"]) + gpt2[f"{name}.bias"]

    x = jnp.take(gpt2["wte.weight"], token, 0) + jnp.take(gpt2["wpe.weight"], position, 0)
    updated = []
    for layer, (keys, values) in enumerate(caches):
        projected = dense(norm(x, f"h.{layer}.ln_1"), f"h.{layer}.attn.c_attn")
        query, key, value = projected.reshape(3, config["n_head"], -1)
        keys = lax.dynamic_update_index_in_dim(keys, key, position, 0)
        values = lax.dynamic_update_index_in_dim(values, value, position, 0)
        scores = jnp.einsum("hd,thd->ht", query, keys) * query.shape[-1] ** -0.5
        shares = jax.nn.softmax(jnp.where(jnp.arange(len(keys)) <= position, scores, -jnp.inf))
        x += dense(jnp.einsum("ht,thd->hd", shares, values).ravel(), f"h.{layer}.attn.c_proj")
        hidden = jax.nn.gelu(dense(norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc"))
        x += dense(hidden, f"h.{layer}.mlp.c_proj")
        updated.append((keys, values))
    return jnp.dot(gpt2["wte.weight"], norm(x, "ln_f")), updated


def generate(config, gpt2, tokens, prompt_length):
    """Replaces each token after the prompt by the likeliest one."""

    def step(position, state):
        tokens, caches = state
        logits, caches = next_logits(config, gpt2, tokens[position], position, caches)
        chosen = jnp.where(position + 1 < prompt_length, tokens[position + 1], logits.argmax())
        return tokens.at[position + 1].set(chosen), caches

    empty = jnp.zeros((len(tokens), config["n_head"], config["n_embd"] // config["n_head"]))
    return lax.fori_loop(0, len(tokens) - 1, step, (tokens, [(empty, empty)] * config["n_layer"]))[
        0
    ]


def on_jax(function, gpt2, arguments):
    return jax.jit(function)(gpt2, *arguments)


def on_native(folder, arguments):
    """From the saved files alone."""
    return hf.lower(folder / "linalg-ext.mlir").compile()(*arguments)[0]


def on_iree(folder, arguments):
    def run(tool, *flags):
        program = Path(sys.executable).with_name(tool)
        subprocess.run([program, *flags], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run(
        "iree-compile",
        "iree.mlir",
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "-o=gpt2.vmfb",
    )
    for position, array in enumerate(arguments):
        np.save(folder / f"input{position}.npy", array)
    run(
        "iree-run-module",
        "--module=gpt2.vmfb",
        "--parameters=model=iree.safetensors",
        *(f"--input=@input{position}.npy" for position in range(len(arguments))),
        "--output=@output.npy",
    )
    return np.load(folder / "output.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for the IR and the weights")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="on the hub, or a folder")
    parser.add_argument("--prompt", default="In 1969, the first people to walk on the")
    parser.add_argument("--tokens", type=int, default=16, help="how many to add")
    options = parser.parse_args()

    files = ["config.json", "tokenizer.json", "model.safetensors"]
    model = Path(options.model)
    if not model.is_dir():
        model = Path(snapshot_download(options.model, allow_patterns=files))
    config = json.loads((model / "config.json").read_text())
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json")).compile()
    published = load_file(model / "model.safetensors")
    gpt2 = {name.removeprefix("transformer."): array for name, array in published.items()}

    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or not len(prompt) <= len(prompt) + options.tokens <= config["n_positions"]:
        parser.error(f"it needs a prompt, and {config['n_positions']} tokens in all at most")
    arguments = np.int32(prompt + [0] * options.tokens), np.int32(len(prompt))

    folder, is_small = options.output, True
    folder.mkdir(parents=True, exist_ok=True)
    for target in ("linalg-ext", "iree"):
        start, ir, weights = perf_counter(), folder / f"{target}.mlir", f"{target}.safetensors"
        closed = partial(generate, config, gpt2)
        hf.lower(closed, *arguments, target=target, weights=folder / weights).write(ir)
        sizes = f"{ir.stat().st_size:,} bytes, and {(folder / weights).stat().st_size:,} of weights"
        print(f"{ir.name}: {sizes} ({perf_counter() - start:.1f} s)")
        is_small &= ir.stat().st_size < MOST_IR_BYTES

    outcomes = set()
    for name, run in {
        "JAX": partial(on_jax, partial(generate, config), gpt2),
        "native": partial(on_native, folder),
        "IREE": partial(on_iree, folder),
    }.items():
        start = perf_counter()
        outcomes.add(tokens := tuple(run(arguments).tolist()))
        print(f"{name}: {tokenizer.decode(list(tokens))!r} ({perf_counter() - start:.1f} s)")
    if len(outcomes) > 1:
        sys.exit("the tokens differ")
    if not is_small:
        sys.exit(f"the IR has over {MOST_IR_BYTES:,} bytes")


if __name__ == "__main__":
    main()
