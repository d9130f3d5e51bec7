"""What a factorization must satisfy, where more than one answer is right.

Each law takes JAX's LAPACK call, one matrix, and the call's outputs for it in f64. It gives pairs
of arrays that must be close.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from conversion.ir import Operation
from conversion.runtime.arrays import Array
from hlo_frontend.checking.compare import RTOL, precision_of, widest
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.lowering.custom_calls import plain_attribute

Pairs = Iterator[tuple[Any, Any]]


def _asks_for(call: CustomCall, vectors: str) -> bool:
    config = call.attributes.get("mhlo.backend_config") or call.attributes["backend_config"]
    return bool(plain_attribute(config)[vectors] != ord("N"))


def _orthonormal(columns: Array) -> tuple[Array, Array]:
    return columns.conj().T @ columns, np.eye(columns.shape[1])


def _svd(call: CustomCall, a: Array, _: Array, s: Array, u: Array, vt: Array, info: Array) -> Pairs:
    yield info, 0
    yield s, np.linalg.svd(a, compute_uv=False)
    if _asks_for(call, "mode"):
        yield u[:, : len(s)] * s @ vt[: len(s)], a
        yield from map(_orthonormal, (u, vt.T))


def _eigh(call: CustomCall, a: Array, vectors: Array, values: Array, info: Array) -> Pairs:
    yield info, 0
    yield a @ vectors, vectors * values
    yield values, np.sort(values)
    yield _orthonormal(vectors)


def _eig(call: CustomCall, a: Array, *outputs: Array) -> Pairs:
    """Errors count beside the size of the matrix, since all the eigenvalues may be 0."""
    from scipy.optimize import linear_sum_assignment

    *parts, left, right, info = outputs
    yield info, 0
    yield np.isfinite(parts).mean(), 1  # or they could not be matched
    values, exact = parts[0] + 1j * sum(parts[1:]), np.linalg.eigvals(a)
    matched = exact[linear_sum_assignment(np.abs(values[:, None] - exact))[1]]
    yield np.append(values, np.abs(a).max()), np.append(matched, np.abs(a).max())
    sides = ("right", a, right, values), ("left", a.conj().T, left, values.conj())
    for side, matrix, vectors, scales in sides:
        if _asks_for(call, f"compute_{side}"):
            yield matrix + (matrix @ vectors - vectors * scales), matrix
            yield np.linalg.norm(vectors, axis=0), np.ones(len(a))


def _schur(call: CustomCall, a: Array, form: Array, vectors: Array, *rest: Array) -> Pairs:
    yield rest[-1], 0  # info
    yield vectors @ np.triu(form, 0 if a.dtype.kind == "c" else -1) @ vectors.conj().T, a
    yield _orthonormal(vectors)


def _qr(call: CustomCall, a: Array, packed: Array, scales: Array) -> Pairs:
    q = np.eye(len(a), dtype=a.dtype)
    for j, scale in enumerate(scales):
        v = np.concatenate([np.zeros(j), [1], packed[j + 1 :, j]])
        q -= scale * np.outer(q @ v, v.conj())
    yield q @ np.triu(packed), a
    yield _orthonormal(q)


def _lu(call: CustomCall, a: Array, packed: Array, pivots: Array, info: Array) -> Pairs:
    yield info, np.abs(info)  # it is positive for a singular matrix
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
    if not (isinstance(op, CustomCall) and op.target.startswith("lapack_")):
        return None
    law = _LAWS.get(op.target[8:-4])  # as in lapack_sgesdd_ffi
    return None if law is None else partial(law, op)


def satisfies(law: Callable[..., Pairs], matrices: Array, outputs: Sequence[Array]) -> bool:
    rtol = RTOL[precision_of(matrices)]
    return bool(np.isfinite(matrices).all()) and all(
        np.linalg.norm(found - wanted) <= rtol * np.linalg.norm(wanted)
        for at in np.ndindex(matrices.shape[:-2])
        for found, wanted in law(*(widest(x[at]) for x in (matrices, *outputs)))
    )
