"""SciPy's LAPACK, as the routines of the `linalg_ext` factorizations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from conversion.runtime import lapack
from conversion.runtime.arrays import Array

_batched = lapack.batched_as("factorizations")


def _letter(flag: int, letters: str) -> int:
    return ord(letters[flag])


@_batched
def cholesky(a: Array) -> Sequence[Any]:
    return [lapack.function_for(a, "potrf")(a, lower=True, clean=True)[0]]


@_batched
def lu(a: Array, transposed: int = 0) -> Sequence[Any]:
    if not a.size:
        return None, None
    factors, pivots, _ = lapack.function_for(a, "getrf")(a.T if transposed else a)
    return factors.T if transposed else factors, pivots + 1


@_batched
def qr(a: Array, transposed: int = 0) -> Sequence[Any]:
    if not a.size:
        return None, None
    packed, scales, *_ = lapack.function_for(a, "geqrf")(a.T if transposed else a)
    return packed.T if transposed else packed, scales


@_batched
def householder_product(a: Array, scales: Array) -> Sequence[Any]:
    return lapack.ormqr(a, scales, np.eye(*a.shape, dtype=a.dtype), True, False)


@_batched
def triangular_solve(a: Array, rhs: Array, upper: int = 0, unit: int = 0) -> Sequence[Any]:
    return [
        get_blas_funcs("trsm", [a])(1, a, rhs, lower=not upper, diag=unit) if rhs.size else None
    ]


@lapack.batched_as("factorizations", rank=1)
def tridiagonal_solve(below: Array, diagonal: Array, above: Array, rhs: Array) -> Sequence[Any]:
    """SciPy wants two equations and one right-hand side, so there is one more of each."""
    count, width = rhs.shape
    diagonal = np.pad(diagonal, (0, 1), constant_values=1)
    bands = np.pad(below[1:], (0, 1)), diagonal, np.pad(above[:-1], (0, 1))
    second, diagonal, first, x, _ = lapack.function_for(rhs, "gtsv")(*bands, np.pad(rhs, (0, 1)))
    return diagonal[:count], first, second, x[:count, :width]


@_batched
def eigh(a: Array, upper: int = 0, vectors: int = 0) -> Sequence[Any]:
    basis, values, info = lapack.syevd(a, _letter(vectors, "NV"), _letter(upper, "LU"))
    return values, info, *[basis] * vectors


@_batched
def svd(a: Array, vectors: int = 0, full: int = 0) -> Sequence[Any]:
    _, values, *factors, info = lapack.gesdd(a, _letter(vectors * (1 + full), "NSA"))
    return values, info, *factors * vectors


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] + 1j * sum(parts[1:])


@_batched
def schur(a: Array) -> Sequence[Any]:
    form, basis, *values, _, info = lapack.gees(a, ord("V"), ord("N"))
    return _joined(values), info, form, basis


@_batched
def eig(a: Array, left: int = 0, right: int = 0) -> Sequence[Any]:
    *values, lefts, rights, info = lapack.geev(a, _letter(left, "NV"), _letter(right, "NV"))
    return _joined(values), info, *[lefts] * left, *[rights] * right


@_batched
def hessenberg(a: Array) -> Sequence[Any]:
    return lapack.gehrd(a, 1, len(a))[:-1]


@_batched
def tridiagonal(a: Array, upper: int = 0) -> Sequence[Any]:
    return lapack.sytrd(a, _letter(upper, "LU"))[:-1]


@_batched
def pivoted_qr(a: Array) -> Sequence[Any]:
    return lapack.geqp3(a)


@_batched
def reflect(
    a: Array, scales: Array, c: Array, from_right: int = 0, adjoint: int = 0
) -> Sequence[Any]:
    return lapack.ormqr(a, scales, c, not from_right, adjoint)
