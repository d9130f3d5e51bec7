"""SciPy's LAPACK, as the routines of the `linalg_ext` factorizations."""

from collections.abc import Sequence
from typing import Any

from conversion.runtime import lapack
from conversion.runtime.arrays import Array

_batched = lapack.batched_as("factorizations")


def _letter(flag: int, letters: str) -> int:
    return ord(letters[flag])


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
