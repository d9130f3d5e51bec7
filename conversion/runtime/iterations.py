"""SciPy's LAPACK, as the routines of the factorizations that have no blocked form of ours."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from conversion.runtime.arrays import Array
from conversion.runtime.fortran import WORK, Batch, Shared
from conversion.runtime.routines import routine

Kernel = Callable[..., Sequence[Array]]
"""Takes a batch of the first input, the other inputs and the flags. It gives each output."""


def _registered(kernel: Kernel) -> Kernel:
    @routine(f"iterations.{kernel.__name__}")
    def run(inputs: Sequence[Array], outputs: Sequence[Array], flags: Mapping[str, str]) -> None:
        results = kernel(Batch(inputs[0]), *inputs[1:], **dict.fromkeys(flags, True))
        for output, result in zip(outputs, results, strict=True):
            output[...] = result

    return kernel


def _integers(size: int) -> Shared:
    return Shared(np.empty(size + 1, np.int32))


@_registered
def eigh(x: Batch, upper: bool = False, vectors: bool = False) -> Sequence[Array]:
    n, values = x.rows, x.new(x.rows, dtype=x.real)
    np.copyto(x.a, 0, where=np.tri(n, k=-1, dtype=bool) if upper else ~np.tri(n, dtype=bool))
    x.skip_what_is_not_finite()
    reals, integers = 1 + 5 * n + 2 * n * n * vectors, 3 + 5 * n
    more_work = *x.real_work(reals), *[reals] * x.is_complex, _integers(integers), integers
    x.call("syevd heevd", "NV"[vectors], "LU"[upper], n, x.a, values, WORK, *more_work)
    return x.with_info(values, *[x.a] * vectors)


@_registered
def svd(x: Batch, vectors: bool = False, full: bool = False) -> Sequence[Array]:
    m, n, k = x.rows, x.columns, min(x.rows, x.columns)
    shapes = [(m, m), (n, n)] if full else [(m, k), (k, n)]
    values, factors = x.new(k, dtype=x.real), [x.new(*s if vectors else (1, 1)) for s in shapes]
    for factor in factors if k == 0 else ():  # LAPACK would leave them as they are
        factor[...] = np.eye(*factor.shape[1:])
    x.skip_what_is_not_finite()
    more_work = *x.real_work(k * (7 + vectors * (3 * k + 2 * max(m, n)))), _integers(8 * k)
    x.call("gesdd", "NSA"[vectors * (1 + full)], m, n, x.a, values, *factors, WORK, *more_work)
    return x.with_info(values, *factors * vectors)


def _parts_of_values(x: Batch) -> list[Array]:
    return [x.new(x.rows) for _ in range(1 if x.is_complex else 2)]


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] + 1j * sum(parts[1:])


@_registered
def schur(x: Batch) -> Sequence[Array]:
    n, values, basis = x.rows, _parts_of_values(x), x.new(x.rows, x.rows)
    x.skip_what_is_not_finite()
    x.call("gees", "V", "N", 0, n, x.a, 0, *values, basis, WORK, *x.real_work(n), _integers(n))
    return x.with_info(_joined(values), x.a, basis)


@_registered
def eig(x: Batch, left: bool = False, right: bool = False) -> Sequence[Array]:
    n, values = x.rows, _parts_of_values(x)
    sides = [x.new(n * wanted, n * wanted) for wanted in (left, right)]
    x.skip_what_is_not_finite()
    x.call("geev", "NV"[left], "NV"[right], n, x.a, *values, *sides, WORK, *x.real_work(2 * n))
    vectors = sides[:left] + sides[2 - right :]
    vectors = vectors if x.is_complex else [paired(v, values[1]) for v in vectors]
    return x.with_info(_joined(values), *vectors)


def paired(packed: Array, imaginary: Array) -> Array:
    """Unpacks LAPACK's real eigenvectors, in which two columns hold a conjugate pair's parts."""
    sign, before, after = imaginary[..., None, :], np.roll(packed, 1, -1), np.roll(packed, -1, -1)
    return np.select([sign > 0, sign < 0], [packed + 1j * after, before - 1j * packed], packed)


@_registered
def hessenberg(x: Batch) -> Sequence[Array]:
    scales = x.new(max(x.rows - 1, 0))
    x.call("gehrd", x.rows, 1, x.rows, x.a, scales, WORK)
    return x.a, scales


@_registered
def tridiagonal(x: Batch, upper: bool = False) -> Sequence[Array]:
    n, beside = x.rows, max(x.rows - 1, 0)
    results = x.a, x.new(n, dtype=x.real), x.new(beside, dtype=x.real), x.new(beside)
    x.call("sytrd hetrd", "LU"[upper], n, *results, WORK)
    return results


@_registered
def pivoted_qr(x: Batch) -> Sequence[Array]:
    m, n = x.rows, x.columns
    results = x.a, x.new(n, dtype=np.int32), x.new(min(m, n))
    if min(m, n):
        x.call("geqp3", m, n, *results, WORK, *x.real_work(2 * n))
    else:
        results[1][...] = range(1, n + 1)
    return results


@_registered
def reflect(
    x: Batch, scales: Array, c: Array, from_right: bool = False, adjoint: bool = False
) -> Sequence[Array]:
    form, sizes = "NTC"[adjoint * (1 + x.is_complex)], (*c.shape[1:], scales.shape[1])
    c = x.copy_of(c)
    x.call("ormqr unmqr", "LR"[from_right], form, *sizes, x.a, scales.copy(), c, WORK)
    return [c]
