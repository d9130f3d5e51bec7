"""The product of a matrix in compressed sparse rows and a dense one, as JAX's BCSR has it."""

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, Scalar, clamp, where
from conversion.ir import Value
from conversion.rewrite.rules import require
from hlo_frontend.dialect.base import INEXACT, kind_of
from hlo_frontend.lowering.custom_calls import Call, custom_call
from hlo_frontend.lowering.subscripts import folded
from typeconv import I1, I32, I64, INDEX


@custom_call("cpu_csr_sparse_dense_ffi")
def csr_product(call: Call, b: Builder) -> Value:
    """Each entry adds a multiple of a dense row to a row of the result.

    An entry in no row, or with a column out of range, is padding, as elsewhere in JAX.
    """
    entries, starts, columns, dense = call.expect(4, 1)
    element, index, other_index, other = call.elements
    is_number = element in (I32, I64) or bool(kind_of(element) & INEXACT)
    require(is_number and element is other, f"@{call.name} cannot multiply {element} by {other}")
    require(index is other_index and index in (I32, I64), f"@{call.name} needs i32 or i64 indices")
    ranks = [x.type.rank for x in call.operands]
    require(ranks in ([1, 1, 1, 1], [1, 1, 1, 2]), f"@{call.name} has operands of ranks {ranks}")
    problem = f"@{call.name} has operands and results that do not fit each other"
    [count] = call.sizes.same(b.shape(entries), b.shape(columns), problem)
    depth, *width = b.shape(dense)
    shape = call.sizes.same(call.result_shape(0), [b.dim(starts, 0) - 1, *width], problem)
    _check_starts(call, b, starts, shape[0], count)
    zeros = b.full(shape, 0, element)

    def target(row: Scalar, column: Scalar) -> Scalar:
        is_inside = (column >= 0) & (column.to(INDEX) < depth)
        has_row = b.extract(starts, [0]).to(INDEX) <= b.loop_index(0)
        return where(is_inside & has_row, row, -1)

    def term(entry: Scalar, _: Scalar, *place: Scalar) -> Scalar:
        row = clamp(0, b.extract(columns, [entry]).to(INDEX), depth - 1)
        return b.extract(entries, [entry]) * b.extract(dense, [row, *place])

    def added() -> list[Value]:
        targets = b.map([_rows_of_entries(b, starts, count), columns], I64, target)
        inputs = [b.add_unit_axes(targets, [1]), b.tabulate([count, 1, *width], element, term)]
        add = b.scalar_region([element] * 2, lambda x, y: x + y, ext.Yield)
        return b.structured(ext.Scatter, inputs, [zeros], {"dimension_map": (0,)}, [add]).results

    # Without a dense row, there is none that a clamped column could read.
    result: Value = b.if_else((depth > 0) & (count > 0), added, lambda: [zeros])[0]
    return result


def _check_starts(call: Call, b: Builder, starts: Value, rows: Dim, count: Dim) -> None:
    def is_within(start: Scalar, end: Scalar, so_far: Scalar) -> Scalar:
        return so_far & (start >= 0) & (start <= end) & (end.to(INDEX) <= count)

    bounds = [b.slice_along(starts, 0, offset, rows) for offset in range(2)]
    holds = b.extract(folded(b, "i,i->", bounds, b.constant(1, I1), is_within))
    call.sizes.require(holds, f"@{call.name} has row pointers that are out of order or of range")


def _rows_of_entries(b: Builder, starts: Value, count: Dim) -> Value:
    """For each entry, the last row that starts no later, by bisection. If there is none, 0."""

    def halve(rows: Value, span: Scalar) -> list[Value | Scalar]:
        half = span // 2

        def narrowed(row: Scalar) -> Scalar:
            middle = row.to(INDEX) + half
            has_started = b.extract(starts, [middle]).to(INDEX) <= b.loop_index(0)
            return where(has_started, middle.to(I64), row)

        return [b.map([rows], I64, narrowed), span - half]

    first = [b.full([count], 0, I64), b.dim(starts, 0)]
    rows: Value = b.while_loop(lambda _, span: span > 1, halve, first)[0]
    return rows
