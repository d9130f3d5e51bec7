"""SciPy's LAPACK, as the reference for the factorizations that the native engine does itself."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from conversion.runtime import lapack
from conversion.runtime.arrays import Array

_batched = lapack.batched_as("factorizations")


@_batched
def cholesky(a: Array) -> Sequence[Any]:
    """Cholesky by `potrf`, with the op's result on a failure.

    LAPACK may stop anywhere then. The op gives the columns before the failing one whole, and then
    NaN.
    """
    factor, info = lapack.function_for(a, "potrf")(a, lower=True, clean=True)
    if info:
        done = info - 1
        factor[done:, done:][np.tri(len(a) - done, dtype=bool)] = np.nan
        if done:
            solve = get_blas_funcs("trsm", [a])
            factor[done:, :done] = solve(
                1, factor[:done, :done], a[done:, :done], side=1, lower=True, trans_a=2
            )
    return [factor]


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
    """Solves by `gtsv`.

    The system is padded by an equation and a right-hand side, since SciPy needs at least two and
    one.
    """
    count, width = rhs.shape
    diagonal = np.pad(diagonal, (0, 1), constant_values=1)
    bands = np.pad(below[1:], (0, 1)), diagonal, np.pad(above[:-1], (0, 1))
    second, diagonal, first, x, _ = lapack.function_for(rhs, "gtsv")(*bands, np.pad(rhs, (0, 1)))
    return diagonal[:count], first, second, x[:count, :width]
