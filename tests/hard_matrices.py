"""Matrices on which algorithms go wrong, and a judge that compares residuals with LAPACK's."""

import jax
import numpy as np

import hlo_frontend as hf


def hard_matrices(dtype, m, n):
    random, limits = np.random.default_rng(100 * m + n), np.finfo(dtype)

    def normal(*shape):
        real, imag = random.normal(size=(2, *shape))
        return real + 1j * imag if np.dtype(dtype).kind == "c" else real

    side = max(m, n)
    basis, steps = np.linalg.qr(normal(side, side))[0], np.arange(side)
    grades = np.geomspace(1, limits.eps, side)

    def similar(form):
        return basis @ form @ basis.conj().T

    ones = np.eye(side, k=1) + np.eye(side, k=-1)
    matrices = {
        "random": normal(side, side),
        "clustered": similar(np.diag(1 + steps // 4 + steps * limits.eps)),
        "ill-conditioned": similar(np.diag(grades**2)),
        "graded down": normal(side, side) * grades * grades[:, None],
        "graded up": normal(side, side) * grades[::-1] * grades[::-1, None],
        "rank 1": normal(side, 1) @ normal(1, side),
        "all ones": np.ones((side, side)),
        "defective": similar(np.eye(side) + np.eye(side, k=1)),
        "nilpotent": np.eye(side, k=1),
        "cyclic": np.roll(np.eye(side), 1, 0),
        "orthogonal": basis,
        "no diagonal": ones,
        "skew": np.eye(side, k=1) - np.eye(side, k=-1),
        "Wilkinson": np.diag(abs(steps - side // 2)) + ones,
        "sparse": normal(side, side) * (random.random((side, side)) < 0.2),
        "huge": normal(side, side) * (limits.max / 8 / side),
        "tiny": normal(side, side) * (limits.tiny / limits.eps),
        "zero": np.zeros((side, side)),
    }
    return list(matrices), np.stack([x[:m, :n] for x in matrices.values()]).astype(dtype)


def symbolic(function, dtype, shape, target):
    sizes = jax.export.symbolic_shape(shape)
    return hf.lower(function, jax.ShapeDtypeStruct(sizes, dtype), target=target).compile()


def assert_as_good_as_lapack(function, residuals, dtype, shape, sizes, target="upstream"):
    """By default it is compiled from stock MLIR, so that it can call no library."""
    program = symbolic(function, dtype, shape, target)
    for m, n in sizes:
        names, matrices = hard_matrices(dtype, m, n)
        errors = []
        for results in (program(matrices), jax.jit(function)(matrices)):
            errors.append([])
            for a, *factors in zip(matrices, *map(np.asarray, results), strict=True):
                unit = np.clongdouble(np.abs(a).max() or 1)
                found = residuals(*(x.astype(np.clongdouble) for x in (a, *factors)), unit)
                errors[-1].append([np.abs(x).max(initial=0) for x in found])
        ours, theirs = np.array(errors, float) / np.finfo(dtype).eps
        # LAPACK is exact on some, which says nothing of what is in reach. It fails on others.
        allowed = 10 * np.fmax(theirs, np.nanmedian(theirs, 0).clip(1))
        assert not [(m, n, *x) for x in zip(names, ours, allowed) if not (x[1] <= x[2]).all()]  # noqa: B905


def adjoint(x):
    return x.conj().swapaxes(-1, -2)


def off_identity(q):
    return adjoint(q) @ q - np.eye(q.shape[1])
