"""Cholesky, triangular solves, and JAX's LAPACK calls that solve equations."""

from collections.abc import Callable, Sequence
from functools import wraps
from math import nan

from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Scalar, where
from conversion.emit.complex_numbers import conjugate, is_zero
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import require
from hlo_frontend.dialect.algebra import Cholesky, TriangularSolve, require_solvable, require_square
from hlo_frontend.dialect.base import INEXACT, kind_of
from hlo_frontend.lowering import matrices
from hlo_frontend.lowering.base import accumulator_for, converted_to, lowerings
from hlo_frontend.lowering.custom_calls import Call, Lowering, custom_call
from hlo_frontend.lowering.lapack_shapes import require_column_major
from hlo_frontend.lowering.matrices import COLUMN, ROW, factors_of, first_on_diagonal, transposed
from hlo_frontend.lowering.subscripts import each
from typeconv import I32


class Batch:
    """Flattens the leading axes of matrices into one batch axis, and restores them.

    Narrow floats are f32 while they are flat.
    """

    def __init__(self, b: Builder, model: Value) -> None:
        self._element = model.type.element
        require(model.type.rank >= 2 and kind_of(self._element) & INEXACT, "it needs matrices")
        self._b, self._sizes = b, b.shape(model)[:-2]

    def flat(self, source: Value, rank: int = 2) -> Value:
        b, count = self._b, len(self._sizes)
        fits = source.type.rank == count + rank and source.type.element is self._element
        require(fits, "its operands have different ranks or element types")
        source = converted_to(b, source, self._element, accumulator_for(self._element))
        if not count:
            return b.add_unit_axes(source, [0])
        return b.collapse(source, [range(count), *([count + i] for i in range(rank))])

    def restored(self, *flat: Value) -> list[Value]:
        return list(map(self._restored, flat))

    def _restored(self, flat: Value) -> Value:
        b, count = self._b, len(self._sizes)
        if flat.type.element is accumulator_for(self._element):
            flat = converted_to(b, flat, flat.type.element, self._element)
        if not count:
            return b.drop_unit_axes(flat, [0])
        groups = [range(count), *([count + i] for i in range(flat.type.rank - 1))]
        return b.expand(flat, groups, [*self._sizes, *b.shape(flat)[1:]])


def _cholesky(b: Builder, source: Value, *, lower: bool) -> tuple[Value, Value]:
    """The factor with zeros in its other triangle, and LAPACK's `info`."""
    [factor] = factors_of(b, ops.Cholesky, [source if lower else transposed(b, source)])
    info = first_on_diagonal(b, factor, lambda x: ~(x.real > 0))
    return factor if lower else transposed(b, factor), info


@lowerings.rule(Cholesky)
def cholesky(op: Cholesky, new: Cholesky, b: Rewriter) -> list[Value]:
    """A matrix that is not positive definite gives NaN."""
    batch = Batch(b, new.source)
    inputs = _cholesky(b, batch.flat(new.source), lower=op.lower)
    return batch.restored(each(b, "bij,b->bij", inputs, lambda x, info: where(info.eq(0), x, nan)))


def _solve(
    b: Builder, operands: Sequence[Value], *, left: bool, lower: bool, unit: bool, transpose: str
) -> list[Value]:
    """A triangular solve, rewritten as one from the left. `transpose` is LAPACK's N, T or C."""
    batch = Batch(b, operands[0])
    a, rhs = map(batch.flat, operands)
    if transpose == "C":
        a = b.map([a], a.type.element, conjugate)
    if left == (transpose != "N"):
        a, lower = transposed(b, a), not lower
    rhs = rhs if left else transposed(b, rhs)
    [x] = factors_of(b, ops.TriangularSolve, [a, rhs], upper=not lower, unit=unit)
    return batch.restored(x if left else transposed(b, x))


@lowerings.rule(TriangularSolve)
def triangular_solve(op: TriangularSolve, new: TriangularSolve, b: Rewriter) -> list[Value]:
    transpose = "C" if op.transpose == "ADJOINT" else op.transpose[0]
    return _solve(
        b,
        new.operands,
        left=op.left_side,
        lower=op.lower,
        unit=op.unit_diagonal,
        transpose=transpose,
    )


def lapack_names(real: str, complex: str = "") -> list[str]:
    names = f"s{real}", f"d{real}", f"c{complex or real}", f"z{complex or real}"
    return [f"lapack_{name}_ffi" for name in names]


def lapack_call(*names: str) -> Callable[[Lowering], Lowering]:
    def add(function: Lowering) -> Lowering:
        @wraps(function)
        def checked(call: Call, b: Rewriter) -> Value | Sequence[Value]:
            require_column_major(call)
            return function(call, b)

        return custom_call(*names)(checked)

    return add


def letter(call: Call, key: str) -> str:
    return chr(call.option(key) % 128)


@lapack_call(*lapack_names("potrf"))
def potrf(call: Call, b: Builder) -> list[Value]:
    [source], lower = call.expect(1, 2), letter(call, "uplo") == "L"
    require_square(call.sizes, call.sources[0])
    batch = Batch(b, source)
    source = batch.flat(source)
    factor, info = _cholesky(b, source, lower=lower)

    def merged(new: Scalar, old: Scalar) -> Scalar:
        is_written = b.loop_index(ROW).compare("ge" if lower else "le", b.loop_index(COLUMN))
        return where(is_written, new, old)

    return batch.restored(b.map([factor, source], factor.type.element, merged), info)


@lapack_call(*lapack_names("trsm"))
def trsm(call: Call, b: Builder) -> list[Value]:
    """Earlier releases pass a third operand, BLAS's factor `alpha` of the right-hand side."""
    a, rhs, *alpha = call.expect(3 if len(call.operands) == 3 else 2, 1)
    left = letter(call, "side") == "L"
    require_solvable(call.sizes, *call.sources[:2], left_side=left)
    require(all(x is call.elements[0] for x in call.elements[2:]), "its alpha has another type")
    is_scaled = bool(alpha) and call.scalar(2).known != 1
    if is_scaled:
        rhs = b.map([rhs, *alpha], call.elements[0], lambda y, c: where(is_zero(c - 1), y, c * y))
    [x] = _solve(
        b,
        [a, rhs],
        left=left,
        lower=letter(call, "uplo") == "L",
        unit=letter(call, "diag") == "U",
        transpose=letter(call, "trans_x"),
    )
    if is_scaled:  # with a factor of 0, BLAS reads neither matrix
        x = b.map([x, *alpha], call.elements[0], lambda y, c: where(is_zero(c), 0, y))
    return [x]


@lapack_call(*lapack_names("getrf"))
def getrf(call: Call, b: Builder) -> list[Value]:
    [source] = call.expect(1, 3)
    batch = Batch(b, source)
    factors, pivots = factors_of(b, ops.Lu, [batch.flat(source)])
    info = first_on_diagonal(b, factors, is_zero)
    return batch.restored(factors, pivots, info)


@lapack_call(*lapack_names("geqrf"))
def geqrf(call: Call, b: Builder) -> list[Value]:
    [source] = call.expect(1, 2)
    batch = Batch(b, source)
    return batch.restored(*factors_of(b, ops.Qr, [batch.flat(source)]))


@lapack_call(*lapack_names("orgqr", "ungqr"))
def orgqr(call: Call, b: Builder) -> list[Value]:
    packed, scales = call.expect(2, 1)
    batch, shape, counts = Batch(b, packed), b.shape(packed), b.shape(scales)
    problem = f"@{call.name} cannot apply {scales.type} to {packed.type}"
    call.sizes.same(shape[:-2], counts[:-1], problem)
    call.sizes.require(
        bool(counts) and (counts[-1] <= shape[-1]) & (shape[-1] <= shape[-2]), problem
    )
    inputs = [batch.flat(packed), batch.flat(scales, 1)]
    return batch.restored(*factors_of(b, ops.HouseholderProduct, inputs))


def require_bands(call: Call, b: Builder, bands: Sequence[Value], rhs: Value) -> None:
    """Requires each diagonal of a tridiagonal system to have an entry for each row of `rhs`."""
    for band in bands:
        problem = f"@{call.name} cannot solve {band.type} for {rhs.type}"
        call.sizes.same(b.shape(band), b.shape(rhs)[:-1], problem)


@lapack_call(*lapack_names("gtsv"))
def gtsv(call: Call, b: Builder) -> list[Value]:
    *bands, rhs = call.expect(4, 5)
    batch = Batch(b, rhs)
    require_bands(call, b, bands, rhs)
    if 0 in rhs.type.shape:
        return [*call.operands, b.full(b.shape(rhs)[:-2], 0, I32)]
    call.sizes.require(b.shape(rhs)[-2] > 0, f"@{call.name} has no equations")
    inputs = [*(batch.flat(band, 1) for band in bands), batch.flat(rhs)]
    diagonal, first, second, solution = factors_of(b, ops.TridiagonalSolve, inputs)
    info = matrices.first_along(b, "bi", diagonal, is_zero)
    return batch.restored(second, diagonal, first, solution, info)
