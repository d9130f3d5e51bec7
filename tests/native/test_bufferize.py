"""Updates happen in place where that is safe, and nowhere else."""

import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from oracles import mlir_opt
from support import assert_matches_symbolically, sample

import hlo_frontend as hf
from conversion.codegen.loops import convert_to_loops
from conversion.dialects import linalg_named, memref, scf
from conversion.engines.program import Program
from conversion.ir import verify
from conversion.transforms.bufferize import bufferize
from hlo_frontend.source import entry_of

X = sample(np.float32, 6, 4)


def bufferized(function, *args):
    module = hf.lower(function, *args).module
    bufferize(module)
    verify(module)
    return module


def copied_in_loops(module):
    loops = [op for op in module.walk() if isinstance(op, scf.While)]
    copies = [op for loop in loops for op in loop.walk() if isinstance(op, linalg_named.Copy)]
    return max((op.inputs[0].type.size for op in copies), default=0)


def swap_rows(i, x):
    first, second = x[i], x[5 - i]
    return lax.dynamic_update_index_in_dim(
        lax.dynamic_update_index_in_dim(x, second, i, 0), first, 5 - i, 0
    )


@pytest.mark.parametrize(
    "step",
    [
        lambda i, x: x.at[i].add(1.0),
        swap_rows,
        lambda i, x: lax.cond(i % 2 == 0, lambda: x.at[i].set(0.0), lambda: x),
        lambda i, x: lax.fori_loop(0, 2, lambda j, y: y.at[i, j].mul(2.0), x),
    ],
)
def test_a_loop_never_copies_all_that_it_carries(step):
    def function(x):
        return lax.fori_loop(0, 3, step, x)

    assert copied_in_loops(bufferized(function, X)) < X.size
    hf.testing.assert_matches_jax(function, X)


def test_an_elementwise_op_reuses_a_spent_input():
    module = bufferized(lambda x: jnp.tanh(x @ x.T), X[:4])
    assert sum(isinstance(op, memref.Alloc) for op in module.walk()) == 1  # the product


def test_arguments_are_never_written_and_results_are_new():
    x = X.copy()
    results = hf.lower(lambda x: (x.at[0].set(1), x, x.ravel(), x[1:], x), x).compile()(x)
    np.testing.assert_array_equal(x, X)
    arrays = [x, *results]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_long_chain_of_views():
    def function(x):
        for _ in range(1100):
            x = lax.slice_in_dim(x, 1, None)
        return x

    x = np.arange(1103, dtype=np.float32)
    assert hf.lower(function, x).compile()(x).tolist() == [1100, 1101, 1102]


def random_program(seed):
    """Loops and branches that update, swap, share and drop a few arrays."""

    def block(rng, values, i, depth):
        values = list(values)
        for _ in range(rng.randint(1, 4)):
            a, b = rng.choice(values), rng.choice(values)
            inner = rng.random()

            def nested(values, i=i, salt=0, inner=inner):
                return block(random.Random(inner + salt), values, i, depth + 1)

            choice = rng.randrange(9 if depth < 2 else 7)
            if choice == 7:
                values = lax.fori_loop(0, 2, lambda j, carried, f=nested: f(carried, j), values)
            elif choice == 8:
                values = lax.cond(i % 2 == 0, nested, lambda v, f=nested: f(v, salt=1), values)
            else:
                values[rng.randrange(3)] = [
                    lambda a, b: a,
                    lambda a, b: a * 0.5 + b,
                    lambda a, b: a.at[i].add(b[1]),
                    lambda a, b: lax.dynamic_update_slice(a, b[1:2, ::2], (i, i)),
                    lambda a, b: a[::-1] - b,
                    lambda a, b: jnp.concatenate([a[:, 2:], b[:, :2]], 1),
                    lambda a, b: (a.reshape(-1) + 1).reshape(a.shape),
                ][choice](a, b)
        return values

    return lambda x, y, i: block(random.Random(seed), [x, y, jnp.zeros_like(x)], i, 0)


@pytest.mark.parametrize("seed", range(40))
def test_random_control_flow(seed):
    function, args = random_program(seed), (X, X[::-1] + 1, np.int32(seed % 2))
    if seed % 2:
        assert_matches_symbolically(function, ("n + 3, 4", "n + 3, 4", ""), args)
        return
    hf.testing.assert_matches_jax(function, *args)
    # The reference engine fails on a read of freed memory, which native code may get away with.
    module = bufferized(function, *args)
    results = Program(module, entry_of(module), "numpy")(*(np.array(x) for x in args))
    np.testing.assert_allclose(results, function(*map(jnp.asarray, args)), rtol=1e-5)


@pytest.mark.oracle
def test_stock_mlir_accepts_the_result():
    module = bufferized(random_program(8), X, X, np.int32(0))
    convert_to_loops(module)
    assert "memref.alloc" in mlir_opt(module)
