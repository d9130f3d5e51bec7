"""Under IREE, sorts, scans, scatters and factorizations are shared among workgroups."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from outside import assert_runs, with_iree
from support import sample

import hlo_frontend as hf
from conversion.dialects import iree
from conversion.interfaces.constants import scalar_constant

X, INDICES = sample(np.float32, 301, 37), np.array([4, 9, 0, 4, -8, 999], np.int32)
LONG = sample(np.int32, 9001)
MATRICES = sample(np.float32, 7, 5, 5) + 9 * np.eye(5, dtype=np.float32)


def rotation(a):
    u, _, vt = jnp.linalg.svd(a)
    return u @ vt


def two_outputs(x, i):
    return jax.jvp(lambda x: x.at[i].max(x[:6]), (x,), (-x,))


def distinct_places(x):
    rows = jnp.arange(40, dtype=jnp.int32) * 9
    return x.at[rows, rows % 37].set(x[:40, 0], unique_indices=True)


CASES = {
    "rows": (jnp.argsort, X),
    "columns": (lambda x: jnp.sort(x, 0), X),
    "one_long_line": (jnp.argsort, LONG),
    "top_k": (lambda x: lax.top_k(x, 3), X),
    "scan": (lambda x: lax.cummax(x, 1, reverse=True), X),
    "scatter": (lambda x, i: x.at[:, i].add(x[:, :6]), X, INDICES),
    "solve": (jnp.linalg.inv, MATRICES),
    "svd": (rotation, MATRICES),
}


def everything(x, i, line, matrices):
    given = {id(X): x, id(INDICES): i, id(LONG): line, id(MATRICES): matrices}
    results = [function(*(given[id(a)] for a in args)) for function, *args in CASES.values()]
    return results, two_outputs(x, i), distinct_places(x)


@pytest.mark.parametrize("name", CASES)
def test_has_several_workgroups(name):
    ops = hf.lower(*CASES[name], target="iree").module.walk()
    first = next(op for op in ops if isinstance(op, iree.Dispatch) and op.workload)
    assert scalar_constant(first.workload[0]).value > 2


@pytest.mark.oracle
@pytest.mark.parametrize(
    "shapes", [None, ("n + 40, 37", "6", "k", "m, 5, 5")], ids=["static", "dynamic"]
)
def test_the_shares_make_the_whole(shapes):
    assert_runs(with_iree, everything, (X, INDICES, LONG, MATRICES), shapes)


def test_our_engine_runs_each_workgroup():
    args = X, INDICES, LONG, MATRICES
    hf.testing.assert_matches_jax(everything, *args, target="iree", engine="native")


@pytest.mark.oracle
def test_axes_of_size_one():
    def function(x, matrices):
        solved = jnp.linalg.solve(matrices, matrices[..., :1])
        return jnp.sort(x[None], 1), solved, jnp.linalg.inv(x[:, :1, None] ** 2 + 1)

    assert_runs(with_iree, function, (X, MATRICES))
