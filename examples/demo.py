"""Lowers a JAX program with an FFT, a sort and a scatter, runs it natively, and compares."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np

import hlo_frontend as hf


def loudest_tones(audio):
    """Keeps the eight strongest frequencies of each clip, and counts how often each is kept."""
    spectrum = jnp.fft.rfft(audio)
    strongest = jnp.argsort(-jnp.abs(spectrum), axis=-1)[:, :8]
    clips = jnp.arange(len(audio))[:, None]
    kept = jnp.zeros_like(spectrum).at[clips, strongest].set(spectrum[clips, strongest])
    votes = jnp.zeros(spectrum.shape[-1], jnp.int32).at[strongest].add(1)
    return jnp.fft.irfft(kept, audio.shape[-1]), votes


def noisy_chords(clips=16, samples=3000):
    rng = np.random.default_rng(0)
    pitches = np.stack([rng.choice(np.arange(20, 400), 8, replace=False) for _ in range(clips)])
    tones = np.sin(2 * np.pi * pitches[..., None] * np.arange(samples) / samples)
    return (tones.sum(1) + rng.standard_normal((clips, samples))).astype(np.float32)


def summary(module):
    counts = Counter(op.name for op in module.walk() if op.results and op.result.type.rank)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def main():
    audio = noisy_chords()
    lowered = hf.lower(loudest_tones, audio)
    print(f"From JAX: {summary(hf.export(loudest_tones, audio))}\n")
    print(f"Lowered:  {summary(lowered.module)}\n")

    ours = lowered.compile(engine="native")(audio)
    theirs = jax.jit(loudest_tones)(audio)
    for name, a, b in zip(("audio", "votes"), ours, theirs, strict=True):
        print(f"{name}: {a.dtype}{list(a.shape)}, at most {np.abs(a - b).max():.1e} from JAX's")
    report = hf.check(loudest_tones, audio)
    print(report)
    return 0 if report.ok else 1


if __name__ == "__main__":
    raise SystemExit(main())
