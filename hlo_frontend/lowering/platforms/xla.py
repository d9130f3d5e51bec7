"""The factorizations that XLA has as custom calls, which JAX emits for a TPU.

XLA expands them into HLO, so a layout that one states changes nothing.
"""

import re
from collections.abc import Sequence

from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Dim, Scalar, maximum, minimum, where
from conversion.emit.complex_numbers import magnitude
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal
from hlo_frontend.dialect.algebra import require_square
from hlo_frontend.lowering import algebra, matrices
from hlo_frontend.lowering.algebra import Batch
from hlo_frontend.lowering.custom_calls import Call, custom_call
from hlo_frontend.lowering.factorizations import factorized
from hlo_frontend.lowering.matrices import COLUMN, ROW
from hlo_frontend.lowering.subscripts import each, folded, line, summed
from typeconv import I32, INDEX, ComplexType

_AS_IN_LAPACK = {"Qr": algebra.geqrf, "ProductOfElementaryHouseholderReflectors": algebra.orgqr}

# lower, sort_eigenvalues, and the most sweeps and the tolerance of XLA's Jacobi iteration
_EIGH_CONFIG = re.compile(r"([01]),([01]),\d+,\d*\.?\d+(e[-+]?\d+)?")


@custom_call(*_AS_IN_LAPACK)
def as_in_lapack(call: Call, b: Rewriter) -> Value | Sequence[Value]:
    call.options |= {"operand_layouts": (), "result_layouts": ()}
    return _AS_IN_LAPACK[call.name](call, b)


@custom_call("LuDecomposition")
def lu(call: Call, b: Builder) -> list[Value]:
    """An LU factorization whose pivots count from 0, unlike LAPACK's."""
    [source] = call.expect(1, 3)
    batch = Batch(b, source)
    factors, pivots = matrices.factors_of(b, ops.Lu, [batch.flat(source)])
    pivots = b.map([pivots], I32, lambda row: row - 1)
    return batch.restored(factors, pivots, permutation_of(b, pivots, b.dim(factors, ROW)))


def permutation_of(b: Builder, pivots: Value, length: Dim) -> Value:
    """Where each row came from, found by undoing the swaps. A pivot out of range swaps nothing."""
    batch, count = b.shape(pivots)

    def undo(done: Scalar, rows: Value) -> list[Value]:
        step = count - 1 - done

        def earlier(row: Scalar, pivot: Scalar) -> Scalar:
            own = step.to(I32)
            pivot = where((pivot >= 0) & (pivot.to(INDEX) < length), pivot, own)
            return where(row.eq(own), pivot, where(row.eq(pivot), own, row))

        return [each(b, "bi,b->bi", [rows, line(b, pivots, 1, step)], earlier)]

    rows = b.tabulate([batch, length], I32, lambda _, i: i.to(I32))
    return rows if count == 0 else b.for_range(0, count, undo, [rows])[0]


@custom_call("Eigh")
def eigh(call: Call, b: Builder) -> list[Value]:
    """Iterates until it converges, whatever limits the config sets."""
    [source], config = call.expect(1, 2), _EIGH_CONFIG.fullmatch(call.option("backend_config", str))
    if config is None:
        raise Refusal("@Eigh needs the backend_config 'lower,sort_eigenvalues,max_iter,tolerance'")
    batch, upper = Batch(b, source), config[1] == "0"
    require_square(call.sizes, call.sources[0])
    solve = _sorted_eigh if config[2] == "1" else _unsorted_eigh
    return batch.restored(*solve(b, batch.flat(source), upper=upper))


def _sorted_eigh(b: Builder, a: Value, *, upper: bool) -> list[Value]:
    values, _, vectors = factorized(b, ops.Eigh, [a], upper=upper, vectors=True)
    return [vectors, values]


def _unsorted_eigh(b: Builder, a: Value, *, upper: bool) -> list[Value]:
    """A row with only zeros off the diagonal keeps its place, as under Jacobi's rotations.

    JAX relies on that: it pads the blocks of a large matrix, and cuts the results to size. Such
    rows get an eigenvalue above all others, so the sort puts them last, and are then put back.
    """
    element = a.type.element
    part = element.part if isinstance(element, ComplexType) else element

    def size(x: Scalar, mirrored: Scalar) -> Scalar:
        i, j = b.loop_index(ROW), b.loop_index(COLUMN)
        return where(i.eq(j), 0, magnitude(where(i < j if upper else i > j, x, mirrored)))

    radii = summed(b, "bij,bji->bi", [a, a], size, part)
    diagonal = each(b, "bii->bi", [a], lambda x: x.real, part)

    def widest(radius: Scalar, centre: Scalar, so_far: Scalar) -> Scalar:
        return maximum(so_far, where(radius.eq(0), 0, abs(centre) + radius))

    bound = folded(b, "bi,bi->b", [radii, diagonal], b.constant(0, part), widest)  # Gershgorin's

    def raised(x: Scalar, radius: Scalar, bound: Scalar) -> Scalar:
        above = minimum(2 * bound, bound.float_type.format.largest).to(element)
        return where(radius.eq(0) & b.loop_index(ROW).eq(b.loop_index(COLUMN)), above, x)

    def is_before(_: Scalar, radius: Scalar) -> Scalar:
        return where(radius.eq(0) | (b.loop_index(2) >= b.loop_index(1)), 0, b.constant(1, I32))

    shifted = each(b, "bij,bi,b->bij", [a, radii, bound], raised)
    vectors, values = _sorted_eigh(b, shifted, upper=upper)
    places = summed(b, "bj,bi->bj", [radii, radii], is_before, I32)

    def value(centre: Scalar, radius: Scalar, place: Scalar) -> Scalar:
        return where(radius.eq(0), centre, b.extract(values, [b.loop_index(0), place.to(INDEX)]))

    def entry(row_radius: Scalar, column_radius: Scalar, place: Scalar) -> Scalar:
        n, i, j = map(b.loop_index, range(3))
        unit = where(i.eq(j), b.constant(1, element), 0)
        stays = row_radius.eq(0) | column_radius.eq(0)
        return where(stays, unit, b.extract(vectors, [n, i, place.to(INDEX)]))

    return [
        each(b, "bi,bj,bj->bij", [radii, radii, places], entry, element),
        b.map([diagonal, radii, places], part, value),
    ]
