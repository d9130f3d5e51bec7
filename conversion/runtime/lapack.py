"""SciPy's LAPACK, bound to the `lapack.*` library calls. Operands are those of JAX's kernels.

A matrix that is not finite would make an iteration loop or complain, so it gives NaN at once.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from conversion.diagnostics.errors import ExecutionError
from conversion.runtime.arrays import Array
from conversion.runtime.iterations import paired
from conversion.runtime.routines import routine

Kernel = Callable[..., Sequence[Any]]
"""Takes the operands for one matrix, and the options. It gives each output, or None to leave 0."""


def batched_as(family: str, rank: int = 2) -> Callable[[Kernel], Kernel]:
    """Registers a kernel as the routine `family.name`, which loops over any batch axes.

    Those are all but the last `rank` axes of its first input.
    """

    def register(kernel: Kernel) -> Kernel:
        name = f"{family}.{kernel.__name__}"
        routine(name)(partial(_for_each_matrix, name, kernel, rank))
        return kernel

    return register


_batched = batched_as("lapack")


def _for_each_matrix(
    name: str,
    kernel: Kernel,
    rank: int,
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    options: Mapping[str, str],
) -> None:
    numbers = {key: int(option) for key, option in options.items()}
    for at in np.ndindex(inputs[0].shape[:-rank]):
        operands, places = [x[at] for x in inputs], [x[*at, ...] for x in outputs]
        try:
            for place, result in zip(
                places, _results(kernel, operands, places, numbers), strict=True
            ):
                place[...] = 0 if result is None else result
        except (TypeError, ValueError):
            raise ExecutionError(f"{name} does not take such operands and results") from None


class _NotFiniteError(Exception): ...


def _results(
    kernel: Kernel, operands: Sequence[Array], places: Sequence[Array], options: Mapping[str, int]
) -> Sequence[Any]:
    if not any(operands[0].shape):
        return [None] * len(places)
    try:
        return kernel(*operands, **options)
    except _NotFiniteError:
        return [1 if x.dtype.kind == "i" else np.nan for x in places]


def _finite(a: Array) -> Array:
    if not np.isfinite(a).all():
        raise _NotFiniteError
    return a


def function_for(a: Array, real: str, complex: str = "") -> Any:
    from scipy.linalg import get_lapack_funcs

    return get_lapack_funcs(complex if complex and a.dtype.kind == "c" else real, [a])


def _svd(name: str, a: Array, mode: int) -> Sequence[Any]:
    has_vectors = chr(mode) != "N"
    if not a.size:
        u, vt = (np.eye(side) if chr(mode) == "A" else None for side in a.shape)
        return a, None, u, vt, 0
    u, s, vt, info = function_for(a, name)(
        _finite(a), compute_uv=has_vectors, full_matrices=chr(mode) == "A"
    )
    return (a, s, u, vt, info) if has_vectors else (a, s, None, None, info)


@_batched
def gesdd(a: Array, mode: int) -> Sequence[Any]:
    return _svd("gesdd", a, mode)


@_batched
def gesvd(a: Array, mode: int) -> Sequence[Any]:
    return _svd("gesvd", a, mode)


@_batched
def syevd(a: Array, mode: int, uplo: int) -> Sequence[Any]:
    lower = chr(uplo) == "L"
    triangle = _finite(np.tril(a) if lower else np.triu(a))
    values, vectors, info = function_for(a, "syevd", "heevd")(triangle, chr(mode) != "N", lower)
    return vectors, values, info


@_batched
def geev(a: Array, compute_left: int, compute_right: int) -> Sequence[Any]:
    wanted = [chr(letter) == "V" for letter in (compute_left, compute_right)]
    *values, left, right, info = function_for(a, "geev")(_finite(a), *wanted)
    vectors = [
        (x if a.dtype.kind == "c" else paired(x, values[1])) if is_wanted else None
        for x, is_wanted in zip((left, right), wanted, strict=True)
    ]
    return *values, *vectors, info


@_batched
def gees(a: Array, mode: int, sort: int) -> Sequence[Any]:
    if chr(sort) != "N":
        raise ExecutionError("lapack.gees cannot sort the eigenvalues")
    form, count, *values, vectors, _, info = function_for(a, "gees")(lambda *_: None, _finite(a))
    return form, vectors, *values, count, info


@_batched
def gehrd(a: Array, low: int, high: int) -> Sequence[Any]:
    return (a, None, 0) if len(a) == 1 else function_for(a, "gehrd")(a, low - 1, high - 1)


@_batched
def sytrd(a: Array, uplo: int) -> Sequence[Any]:
    if len(a) == 1:
        return a, a[0].real, None, None, 0
    return tuple(function_for(a, "sytrd", "hetrd")(a, lower=chr(uplo) == "L"))


@_batched
def geqp3(a: Array, fixed_columns: Array | None = None) -> Sequence[Any]:
    if fixed_columns is not None and fixed_columns.any():
        raise ExecutionError("lapack.geqp3 does not support fixed columns; jpvt must be 0")
    if not a.size:
        return a, np.arange(1, a.shape[1] + 1), None
    return tuple(function_for(a, "geqp3")(a)[:3])


@_batched
def ormqr(a: Array, scales: Array, c: Array, left: int, transpose: int) -> Sequence[Any]:
    if not (scales.size and c.size):
        return [c]
    form = "N" if not transpose else "C" if a.dtype.kind == "c" else "T"
    multiply, room = function_for(a, "ormqr", "unmqr"), 64 * max(c.shape)
    return [multiply("L" if left else "R", form, a[:, : len(scales)], scales, c, room)[0]]
