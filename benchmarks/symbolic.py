"""The time of a product with a symbolic number of rows, against one compiled for that number."""

import jax
import numpy as np
from measure import Row, in_turns, steady_time

import hlo_frontend as hf

PRODUCTS = lambda x, w: x @ w, lambda x, w: x @ w.T


def ratios():
    w = np.ones((2048, 2048), np.float32)
    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2048"), np.float32)
    for product in PRODUCTS:
        symbolic = hf.lower(product, rows, w).compile()
        for count in (1, 2, 3, 4, 5, 8, 16, 128):
            x = np.ones((count, 2048), np.float32)
            programs = symbolic, hf.lower(product, x, w).compile()
            timers = (lambda f=f, x=x: steady_time(lambda: f(x, w)) for f in programs)
            ours, static = in_turns(*timers, rounds=3)
            yield ours / static, count


def rows():
    worst, count = max(ratios())
    measured = f"{worst:.2f} ({count} rows)"
    yield Row(
        "A product with symbolic rows, worst", "static", measured, "at most 1.2", worst <= 1.2
    )


if __name__ == "__main__":
    print(*(f"{count} rows: {ratio:.2f}" for ratio, count in ratios()), sep="\n")
