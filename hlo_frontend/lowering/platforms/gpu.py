"""The kernels that JAX calls on CUDA, ROCm and oneAPI. Most are LAPACK's under another name.

Options that only choose an algorithm or a library, such as `magma`, change nothing here.
"""

from collections.abc import Sequence
from math import nan
from operator import mul

from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Scalar, maximum, where
from conversion.emit.complex_numbers import is_zero
from conversion.emit.functions import sqrt
from conversion.emit.tensors import product
from conversion.ir import AffineMap, Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.algebra import require_square
from hlo_frontend.dialect.base import INEXACT, kind_of
from hlo_frontend.lowering import algebra, factorizations, matrices
from hlo_frontend.lowering.algebra import Batch, lapack_call, require_bands
from hlo_frontend.lowering.custom_calls import Call, Lowering, custom_call, zero_result
from hlo_frontend.lowering.factorizations import factorized
from hlo_frontend.lowering.lapack_shapes import require_column_major
from hlo_frontend.lowering.matrices import COLUMN, ROW, factors_of
from hlo_frontend.lowering.platforms.perturbed import solve_perturbed
from hlo_frontend.lowering.platforms.xla import permutation_of
from hlo_frontend.lowering.random import U32, threefry_words
from hlo_frontend.lowering.subscripts import each, line, summed, with_line
from typeconv import I32, INDEX, ComplexType

_PREFIXES = "cu", "hip", "oneapi"


def _names(*kernels: str) -> list[str]:
    return [prefix + kernel for prefix in _PREFIXES for kernel in kernels]


def _by_name(table: dict[str, Lowering]) -> dict[str, Lowering]:
    return {name: lowering for kernel, lowering in table.items() for name in _names(kernel)}


_SAME_OPTIONS = _by_name(
    {
        "solver_getrf_ffi": algebra.getrf,
        "solver_geqrf_ffi": algebra.geqrf,
        "solver_orgqr_ffi": algebra.orgqr,
        "solver_ormqr_ffi": factorizations.ormqr,
        "hybrid_geqp3": factorizations.geqp3,
        "_tridiagonal_solve_perturbed": solve_perturbed,
    }
)
_ON_ONE_TRIANGLE = _by_name(
    {
        "solver_potrf_ffi": algebra.potrf,
        "solver_syevd_ffi": factorizations.syevd,
        "solver_sytrd_ffi": factorizations.sytrd,
    }
)


@custom_call(*_SAME_OPTIONS)
def as_in_lapack(call: Call, b: Rewriter) -> Value | Sequence[Value]:
    return _SAME_OPTIONS[call.name](call, b)


@custom_call(*_ON_ONE_TRIANGLE)
def on_one_triangle(call: Call, b: Rewriter) -> Value | Sequence[Value]:
    """Passes the options on as LAPACK's letters. On a GPU, syevd always gives the vectors."""
    call.options |= {"uplo": ord("L" if call.option("lower") else "U"), "mode": ord("V")}
    return _ON_ONE_TRIANGLE[call.name](call, b)


def _require_row_major(call: Call) -> None:
    for key, types in (("operand", call.operand_types), ("result", call.result_types)):
        for layout, type in zip(call.options.get(f"{key}_layouts", ()), types, strict=False):
            wanted = list(reversed(range(type.rank)))
            orders = ([i for i in x if type.shape[i] != 1] for x in (layout, wanted))
            fits = sorted(layout) == sorted(wanted) and next(orders) == next(orders)
            require(fits, f"@{call.name} needs the layout {wanted} for {type}")


def _svd(call: Call, b: Builder) -> tuple[Value, list[Value], Value]:
    """The values, U and the adjoint of V if they are asked for, and `info`."""
    vectors, full = (bool(call.option(key)) for key in ("compute_uv", "full_matrices"))
    operands = call.expect(1, 5)
    values, info, *factors = factorized(b, ops.Svd, operands, vectors=vectors, full=full)
    return values, factors, info


@custom_call(*_names("solver_gesvd_ffi", "solver_gesdd_ffi"))
def gesvd(call: Call, b: Builder) -> list[Value]:
    """With `transposed`, the kernel factors the transpose, so the factors change places."""
    transposed = call.option("transposed")
    require(not (transposed and "gesdd" in call.name), f"@{call.name} cannot be transposed")
    (_require_row_major if transposed else require_column_major)(call)
    values, factors, info = _svd(call, b)
    factors = factors[::-1] if transposed else factors
    return [*call.operands, values, *(factors or [zero_result(call, b, i) for i in (2, 3)]), info]


@lapack_call(*_names("solver_gesvdj_ffi", "solver_gesvdp_ffi"))
def gesvdj(call: Call, b: Builder) -> list[Value]:
    """An SVD that gives V itself, where the other kernels give its adjoint."""
    values, factors, info = _svd(call, b)
    if factors:
        batch = Batch(b, factors[1])
        factors[1:] = batch.restored(
            matrices.transposed(b, batch.flat(factors[1]), conjugated=True)
        )
    return [*call.operands, values, *(factors or [zero_result(call, b, i) for i in (2, 3)]), info]


def _eig(call: Call, b: Builder, results: int) -> list[Value]:
    """The eigenvalues, the left and the right vectors, and `info`.

    The last three are also the last of the call's `results` results.
    """
    operands = call.expect(1, results)
    left, right = (bool(call.option(side)) for side in ("left", "right"))
    require(operands[0].type.rank >= 2, "it needs matrices")
    require_square(call.sizes, call.sources[0])
    values, info, *vectors = factorized(b, ops.Eig, operands, left=left, right=right)
    lefts = vectors[0] if left else zero_result(call, b, results - 3)
    rights = vectors[-1] if right else zero_result(call, b, results - 2)
    return [values, lefts, rights, info]


@lapack_call(*_names("hybrid_eig_comp"))
def complex_eig(call: Call, b: Builder) -> list[Value]:
    require(_is_complex(call), f"@{call.name} needs complex numbers")
    return _eig(call, b, 4)


@lapack_call(*_names("hybrid_eig_real"))
def real_eig(call: Call, b: Builder) -> list[Value]:
    require(not _is_complex(call), f"@{call.name} needs real numbers")
    values, *others = _eig(call, b, 5)
    parts = (b.map([values], call.elements[0], x) for x in (lambda z: z.real, lambda z: z.imag))
    return [*parts, *others]


@lapack_call(*_names("solver_geev_ffi"))
def geev(call: Call, b: Builder) -> list[Value]:
    """For a real matrix, a conjugate pair of vectors is given as the first one's two parts."""
    require(not call.option("left"), f"@{call.name} has no left eigenvectors")
    values, lefts, rights, info = _eig(call, b, 5)
    if call.option("right") and not _is_complex(call):
        rank = rights.type.rank
        maps = [AffineMap.identity(rank), AffineMap.projection(rank, [*range(rank - 2), rank - 1])]

        def packed(x: Scalar, value: Scalar) -> Scalar:
            return where(value.imag < 0, -x.imag, x.real)

        rights = b.map([rights, values], call.elements[0], packed, shape=b.shape(rights), maps=maps)
    return [*call.operands, values, lefts, rights, info]


def _is_complex(call: Call) -> bool:
    return any(isinstance(element, ComplexType) for element in call.elements)


@custom_call(*_names("solver_syrk_ffi"))
def syrk(call: Call, b: Builder) -> list[Value]:
    """`alpha * A * A^T + beta * C`. JAX promises one triangle; we give both, as its CPU does."""
    a, c, *_ = call.expect(4, 1)
    _require_row_major(call)
    batch, transpose = Batch(b, a), call.option("transpose")
    require(len(set(call.elements)) == 1, f"@{call.name} has operands of different element types")
    *sizes, rows, columns = b.shape(a)
    wanted = [*sizes, *[columns if transpose else rows] * 2]
    call.sizes.same(b.shape(c), wanted, f"@{call.name} cannot add {c.type} to a square of {a.type}")
    a, c = batch.flat(a), batch.flat(c)
    alpha, beta = (call.scalar(i).to(a.type.element) for i in (2, 3))
    square = summed(b, "bki,bkj->bij" if transpose else "bik,bjk->bij", [a, a], mul)
    return batch.restored(b.map([square, c], c.type.element, lambda x, y: alpha * x + beta * y))


@lapack_call(*_names("sparse_gtsv2_ffi"))
def gtsv2(call: Call, b: Builder) -> list[Value]:
    """A tridiagonal solve without `info`. A singular matrix gives NaN, as in JAX on the CPU."""
    *bands, rhs = call.expect(4, 1)
    batch = Batch(b, rhs)
    require_bands(call, b, bands, rhs)
    if 0 in rhs.type.shape:
        return [rhs]
    call.sizes.require(b.shape(rhs)[-2] > 0, f"@{call.name} has no equations")
    inputs = [*(batch.flat(band, 1) for band in bands), batch.flat(rhs)]
    diagonal, *_, solution = factors_of(b, ops.TridiagonalSolve, inputs)
    info = matrices.first_along(b, "bi", diagonal, is_zero)
    return batch.restored(_unless_singular(b, solution, info))


def _unless_singular(b: Builder, solution: Value, info: Value) -> Value:
    return each(b, "bij,b->bij", [solution, info], lambda x, info: where(info.eq(0), x, nan))


@custom_call("cusolver_csrlsvqr_ffi")
def sparse_solve(call: Call, b: Builder) -> Value:
    """Solves by LU of the dense matrix.

    As on the CPU, `tol` is ignored and a zero pivot gives NaN.
    """
    data, columns, starts, rhs = call.expect(4, 1)
    element = data.type.element
    require(all(x.type.rank == 1 for x in call.operands), "it needs vectors")
    require(
        call.elements == [element, I32, I32, element] and kind_of(element) & INEXACT,
        f"@{call.name} needs indices of i32, and numbers of one inexact type",
    )
    [count], [order] = b.shape(data), b.shape(rhs)
    problem = f"@{call.name} needs a square matrix in CSR form, with a row for each unknown"
    call.sizes.same([b.dim(columns, 0), b.dim(starts, 0)], [count, order + 1], problem)

    def add_row(i: Scalar, dense: Value) -> list[Value]:
        def add_entry(at: Scalar, dense: Value) -> list[Value]:
            j = b.extract(columns, [at]).to(INDEX)
            call.sizes.require((j >= 0) & (j < order), problem)
            return [b.store(b.extract(dense, [i, j]) + b.extract(data, [at]), dense, [i, j])]

        start, stop = (b.extract(starts, [at]).to(INDEX) for at in (i, i + 1))
        call.sizes.require((start >= 0) & (start <= stop) & (stop <= count), problem)
        return [dense] if count == 0 else b.for_range(start, stop, add_entry, [dense])

    if order == 0:
        return rhs
    [dense] = b.for_range(0, order, add_row, [b.full([order, order], 0, element)])
    system = b.concatenate([dense, b.add_unit_axes(rhs, [1])], 1)
    batch = Batch(b, system)
    # Elimination on the last column too is the solve with L.
    factors, _ = factors_of(b, ops.Lu, [batch.flat(system)])
    upper, last = b.slice_along(factors, COLUMN, 0, order), b.slice_along(factors, COLUMN, order, 1)
    [solution] = factors_of(b, ops.TriangularSolve, [upper, last], upper=True)
    info = matrices.first_on_diagonal(b, upper, is_zero)
    return b.drop_unit_axes(batch.restored(_unless_singular(b, solution, info))[0], [1])


@custom_call(*_names("_lu_pivots_to_permutation"))
def pivots_to_permutation(call: Call, b: Builder) -> Value:
    [pivots] = call.expect(1, 1)
    _require_row_major(call)
    require(call.elements == [I32] and pivots.type.rank, f"@{call.name} needs vectors of i32")
    shape, (*batch, count) = call.result_shape(0), b.shape(pivots)
    problem = f"@{call.name} cannot make {call.result_types[0]} of {pivots.type}"
    call.sizes.same(shape[:-1], batch, problem)
    call.sizes.require(bool(shape) and count <= shape[-1], problem)
    flat = b.reshape(pivots, [product(batch), count])
    return b.reshape(permutation_of(b, flat, shape[-1]), shape)


@custom_call(*_names("_cholesky_update_ffi"))
def cholesky_update(call: Call, b: Builder) -> list[Value]:
    """The upper factor of `R^T * R + w * w^T`: each row in turn is rotated against `w`."""
    factor, vector = call.expect(2, 2)
    _require_row_major(call)
    require(not _is_complex(call), f"@{call.name} needs real numbers")
    batch, problem = Batch(b, factor), f"@{call.name} cannot add {vector.type} to {factor.type}"
    require_square(call.sizes, call.sources[0])
    call.sizes.same(b.shape(vector), b.shape(factor)[:-1], problem)

    def step(k: Scalar, factor: Value, vector: Value) -> list[Value]:
        row = line(b, factor, ROW, k)

        def rotated(x: Scalar, y: Scalar, x0: Scalar, y0: Scalar) -> list[Scalar]:
            unit = maximum(abs(x0), abs(y0))  # in which no square overflows or vanishes
            c, s = x0 / unit, y0 / unit
            length, stays = sqrt(c * c + s * s), y0.eq(0) | (b.loop_index(1) < k)
            c, s = c / length, s / length
            return [where(stays, x, c * x + s * y), where(stays, y, c * y - s * x)]

        inputs = [row, vector, line(b, row, 1, k), line(b, vector, 1, k)]
        row = each(b, "bi,bi,b,b->bi", inputs, lambda *xs: rotated(*xs)[0])
        vector = each(b, "bi,bi,b,b->bi", inputs, lambda *xs: rotated(*xs)[1])
        return [with_line(b, factor, ROW, k, row), vector]

    order, state = b.shape(vector)[-1], [batch.flat(factor), batch.flat(vector, 1)]
    return batch.restored(*(state if order == 0 else b.for_range(0, order, step, state)))


@custom_call(*_names("_threefry2x32_ffi"))
def threefry(call: Call, b: Builder) -> Sequence[Value]:
    """The operands are the two words of the keys, then those of the counters."""
    operands = call.expect(4, 2)
    _require_row_major(call)
    require(call.elements == [U32] * 4, f"@{call.name} needs operands of ui32")
    call.require_one_shape(call.sources)
    shape = b.shape(operands[0])

    def words(*xs: Scalar) -> list[Scalar]:
        given = [x.viewed_as(U32) for x in xs[:4]]
        return threefry_words(given[:2], given[2:])

    maps = [AffineMap.identity(len(shape))] * 6
    return b.generic(operands, [b.empty(shape, I32)] * 2, maps, words)
