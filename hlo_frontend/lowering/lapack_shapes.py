"""The layouts and the sizes that JAX's LAPACK kernels take for granted."""

from collections.abc import Sequence

from conversion.emit import Dim, minimum
from conversion.rewrite.rules import require
from hlo_frontend.dialect.algebra import require_square
from hlo_frontend.lowering.custom_calls import Call

Shapes = Sequence[Sequence[Dim] | None]
"""Shapes without their batch axes. None is a result that is not computed, of any shape."""


def require_column_major(call: Call) -> None:
    """Refuses other layouts, in which the kernel would read a different matrix."""
    layouts = [*call.options.get("operand_layouts", ()), *call.options.get("result_layouts", ())]
    types = [*call.operand_types, *call.result_types]
    rank = max((value.type.rank for value in call.sources), default=0)
    for layout, type in zip(layouts, types, strict=False):
        wanted = list(reversed(range(type.rank)))
        if type.rank == rank:
            wanted[:2] = wanted[1::-1]
        orders = ([axis for axis in x if type.shape[axis] != 1] for x in (layout, wanted))
        require(next(orders) == next(orders), f"@{call.name} needs the layout {wanted} for {type}")


def require_routine_shapes(call: Call, routine: str) -> None:
    require(call.sources and call.sources[0].type.rank >= 2, "it needs matrices")
    sizes, problem = call.sizes, f"@{call.name} has operands and results that do not fit each other"
    if routine not in ("gesdd", "gesvd", "geqp3", "ormqr"):
        require_square(sizes, call.sources[0])
    *batch, rows, columns = sizes.shape(call.sources[0])
    operands, results = _shapes(call, routine, rows, columns)
    call.expect(1 + len(operands), len(results))
    given = [*map(sizes.shape, call.sources[1:]), *map(call.result_shape, range(len(results)))]
    for shape, wanted in zip(given, [*operands, *results], strict=True):
        if wanted is not None:
            sizes.same(shape, [*batch, *wanted], problem)


def _shapes(call: Call, routine: str, m: Dim, n: Dim) -> tuple[Shapes, Shapes]:
    """The shapes of the other operands and of the results, if the first operand is m by n."""
    matrix, k = [m, n], minimum(m, n)
    eigenvalues = [[n]] * (1 if call.name.startswith(("lapack_c", "lapack_z")) else 2)

    def vectors(key: str) -> Sequence[Dim] | None:
        return None if call.option(key) == ord("N") else matrix

    match routine:
        case "gesdd" | "gesvd":
            forms: dict[int, Shapes] = {ord("A"): [[m, m], [n, n]], ord("S"): [[m, k], [k, n]]}
            return [], [matrix, [k], *forms.get(call.option("mode"), [None, None]), []]
        case "syevd":
            return [], [matrix, [n], []]
        case "geev":
            return [], [*eigenvalues, vectors("compute_left"), vectors("compute_right"), []]
        case "gees":
            return [], [matrix, vectors("mode"), *eigenvalues, [], []]
        case "gehrd":
            return [], [matrix, [n - minimum(n, 1)], []]
        case "sytrd":
            return [], [matrix, [n], *[[n - minimum(n, 1)]] * 2, []]
        case "geqp3":
            return [[n]], [matrix, [n], [k]]
    _, scales, other = call.expect(3, 1)
    require(scales.type.rank and other.type.rank >= 2, "it needs matrices")
    count, (rows, columns) = (
        call.sizes.shape(call.sources[1])[-1],
        call.sizes.shape(call.sources[2])[-2:],
    )
    call.sizes.require(count <= k, f"@{call.name} has more scales than reflections")
    product = [m, columns] if call.option("left") else [rows, m]
    return [[count], product], [product]
