"""What a factorization must satisfy, where more than one answer is right.

Each law takes one matrix and the outputs of JAX's LAPACK call for it, in f64, and gives pairs of
arrays that must be close.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from conversion.ir import Operation
from conversion.runtime.arrays import Array
from hlo_frontend.checking.compare import RTOL, precision_of, widest
from hlo_frontend.dialect.calls import CustomCall

Pairs = Iterator[tuple[Any, Any]]


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    return columns.conj().T @ columns, np.eye(columns.shape[1])


def _svd(a: Array, _: Array, s: Array, u: Array, vt: Array, info: Array) -> Pairs:
    yield s, np.linalg.svd(a, compute_uv=False)
    if u.any():
        yield u[:, : len(s)] * s @ vt[: len(s)], a
        yield from map(_orthonormal, (u, vt.T))


def _eigh(a: Array, vectors: Array, values: Array, info: Array) -> Pairs:
    yield a @ vectors, vectors * values
    yield values, np.sort(values)
    yield _orthonormal(vectors)


def _eig(a: Array, *outputs: Array) -> Pairs:
    from scipy.optimize import linear_sum_assignment

    *parts, left, right, _ = outputs
    values, exact = parts[0] + 1j * sum(parts[1:]), np.linalg.eigvals(a)
    yield values, exact[linear_sum_assignment(np.abs(values[:, None] - exact))[1]]
    for matrix, vectors, scales in ((a, right, values), (a.conj().T, left, values.conj())):
        if vectors.any():
            yield matrix @ vectors, vectors * scales
            yield np.linalg.norm(vectors, axis=0), np.ones(len(a))


def _schur(a: Array, form: Array, vectors: Array, *_: Array) -> Pairs:
    yield vectors @ np.triu(form, 0 if a.dtype.kind == "c" else -1) @ vectors.conj().T, a
    yield _orthonormal(vectors)


def _qr(a: Array, packed: Array, scales: Array) -> Pairs:
    q = np.eye(len(a), dtype=a.dtype)
    for j, scale in enumerate(scales):
        v = np.concatenate([np.zeros(j), [1], packed[j + 1 :, j]])
        q -= scale * np.outer(q @ v, v.conj())
    yield q @ np.triu(packed), a
    yield _orthonormal(q)


def _lu(a: Array, packed: Array, pivots: Array, info: Array) -> Pairs:
    swapped, count = a.copy(), len(pivots)
    for row, other in enumerate(pivots.astype(int) - 1):
        swapped[[row, other]] = swapped[[other, row]]
    lower = np.tril(packed, -1)[:, :count] + np.eye(len(a), count)
    yield lower @ np.triu(packed)[:count], swapped
    yield np.abs(lower), np.minimum(np.abs(lower), 2**0.5 if a.dtype.kind == "c" else 1)


_LAWS: dict[str, Callable[..., Pairs]] = {
    "gesdd": _svd,
    "gesvd": _svd,
    "syevd": _eigh,
    "heevd": _eigh,
    "geev": _eig,
    "gees": _schur,
    "geqrf": _qr,
    "getrf": _lu,
}


def law_of(op: Operation) -> Callable[..., Pairs] | None:
    is_lapack = isinstance(op, CustomCall) and op.target.startswith("lapack_")
    return _LAWS.get(op.attributes["call_target_name"][8:-4]) if is_lapack else None


def satisfies(law: Callable[..., Pairs], matrices: Array, outputs: Sequence[Array]) -> bool:
    rtol = RTOL[precision_of(matrices)]
    return bool(np.isfinite(matrices).all()) and all(
        np.linalg.norm(found - wanted)
        <= rtol * max(np.linalg.norm(wanted), np.abs(matrices[at]).max())
        for at in np.ndindex(matrices.shape[:-2])
        for found, wanted in law(*(widest(x[at]) for x in (matrices, *outputs)))
    )
