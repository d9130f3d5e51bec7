"""Large factorizations as small ones and matrix products, which then do nearly all the work.

A tall panel is worked on in a transposed copy, where each of its columns is one long vector.
"""

from collections.abc import Callable, Sequence

from conversion.algorithms.factorizations.views import View, swap
from conversion.algorithms.factorizations.windows import Steps, Window
from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Dim, Scalar, maximum, minimum, where
from conversion.emit.complex_numbers import conjugate
from conversion.emit.procedures import Procedure
from conversion.ir import Value

_BLOCK = 64
_SOLVER_BLOCKS = 256, 64, 16
_REFLECTORS = 32
"""The number of reflectors in a block.

A panel of them costs four times as much as a Cholesky panel.
"""

_ROW, _COLUMN = 1, 2


def _cholesky(op: ops.Cholesky, s: Steps, source: Window, a: Window) -> None:
    def lower_triangle(x: Scalar, _: Scalar) -> Scalar:
        return where(s.b.loop_index(_ROW) >= s.b.loop_index(_COLUMN), x, 0)

    s.assign("ij->ij", [source, a], lower_triangle)
    room = s.room(_BLOCK, a.shape[0])

    def step(j: Dim, width: Dim) -> None:
        known, panel = a.after(j, 0).columns(j), a.after(j, j).columns(width)
        windows = [known, known.rows(width), panel]
        s.assign("ik,jk->ij", windows, lambda x, y, rest: rest - x * conjugate(y))
        corner, below = panel.rows(width), panel.after(width, 0)
        turned = room.cut(width, below.shape[0])
        s.factorize(ops.Cholesky, [corner])
        s.copy(below, turned, "C")
        s.factorize(ops.TriangularSolve, [corner, turned])
        s.copy(turned, below, "C")

    s.in_blocks(a.shape[0], _BLOCK, step)


def _triangular_solve(op: ops.TriangularSolve, s: Steps, a: Window, rhs: Window, x: Window) -> None:
    def solve(a: Window, x: Window, blocks: Sequence[int]) -> None:
        def step(j: Dim, height: Dim) -> None:
            first, count = (j + height, a.shape[0] - j - height) if op.upper else (0, j)
            part, known = x.after(j, 0).rows(height), x.after(first, 0).rows(count)
            s.subtract_product(part, a.after(j, first).cut(height, count), known)
            solve(a.after(j, j).cut(height, height), part, blocks[1:])

        if blocks:
            s.in_blocks(a.shape[0], blocks[0], step, backwards=op.upper)
        else:
            s.factorize(ops.TriangularSolve, [a, x], upper=op.upper, unit=op.unit)

    if op.inputs[1] is not op.outputs[0]:
        s.copy(rhs, x)
    solve(a, x, _SOLVER_BLOCKS)


def _lu(op: ops.Lu, s: Steps, source: Window, a: Window, pivots: Window) -> None:
    s.copy(source, a)
    room = s.room(minimum(pivots.shape[0], _BLOCK), a.shape[0])

    def step(j: Dim, width: Dim) -> None:
        known, above = a.after(j, 0).columns(j), a.after(0, j).rows(j)
        panel, beside = a.after(j, j).columns(width), a.after(j, j + width).rows(width)
        turned = room.cut(width, panel.shape[0])
        s.subtract_product(panel, known, above.columns(width))
        s.copy(panel, turned, "T")
        s.factorize(ops.Lu, [turned], [pivots.after(j).cut(width)], transposed=True)
        _swap_rows(s, a, pivots, j, width)
        s.copy(turned, panel, "T")
        s.subtract_product(beside, known.rows(width), above.after(0, width))
        s.factorize(ops.TriangularSolve, [panel.rows(width), beside], unit=True)

    s.in_blocks(pivots.shape[0], _BLOCK, step)


def _swap_rows(s: Steps, a: Window, pivots: Window, start: Dim, count: Dim) -> None:
    """Applies a panel's row swaps to the whole matrix, and makes its pivots count from the top."""
    p = Procedure(s.b)
    with p.loop(0, s.batch) as matrix, p.loop(start, start + count) as i:
        rows, chosen = (View.of(p, x.memory).row(matrix) for x in (a, pivots))
        pivot = chosen[i].to(i.type) + start
        chosen[i] = pivot
        with p.when(pivot.ne(i + 1)):
            swap(p, rows.row(i), rows.row(pivot - 1))


class _Reflectors:
    """Applies a block of reflectors at once.

    With their vectors as the columns of V and their scales in D, their product is
    `1 - V (1 + D U)^-1 D V^H`, where U is what lies above the diagonal of `V^H V`.
    """

    def __init__(self, s: Steps, target: Window) -> None:
        self._s, (rows, columns) = s, target.shape
        self._rooms = [
            s.room(rows, _REFLECTORS),
            s.room(_REFLECTORS, _REFLECTORS),
            s.room(_REFLECTORS, columns),
        ]
        self._spare = s.room(_REFLECTORS, maximum(columns, _REFLECTORS))

    def apply(self, packed: Window, scales: Window, target: Window, *, adjoint: bool) -> None:
        s, count = self._s, packed.shape[1]
        shapes = packed.shape, (count, count), (count, target.shape[1])
        v, coupling, steps = (x.cut(*shape) for x, shape in zip(self._rooms, shapes, strict=True))

        def unpacked(x: Scalar, _: Scalar) -> Scalar:
            i, j = s.b.loop_index(_ROW), s.b.loop_index(_COLUMN)
            return where(i > j, x, where(i.eq(j), x.like(1), 0))

        s.assign("ij->ij", [packed, v], unpacked)
        for product, factor in ((coupling, v), (steps, target)):
            s.set_to_overlaps(product, v, factor, self._spare)
            s.assign("i->ij", [scales, product], lambda t, x: (conjugate(t) if adjoint else t) * x)
        s.factorize(ops.TriangularSolve, [coupling, steps], upper=not adjoint, unit=True)
        s.subtract_product(target, v, steps)


def _qr(op: ops.Qr, s: Steps, source: Window, a: Window, scales: Window) -> None:
    s.copy(source, a)
    room, reflectors = s.room(_REFLECTORS, a.shape[0]), _Reflectors(s, a)

    def step(j: Dim, width: Dim) -> None:
        panel, beside = a.after(j, j).columns(width), a.after(j, j + width)
        turned, own_scales = room.cut(width, panel.shape[0]), scales.after(j).cut(width)
        s.copy(panel, turned, "T")
        s.factorize(ops.Qr, [turned], [own_scales], transposed=True)
        s.copy(turned, panel, "T")
        if beside.shape[1] != 0:
            reflectors.apply(panel, own_scales, beside, adjoint=True)

    s.in_blocks(scales.shape[0], _REFLECTORS, step)


def _householder_product(
    op: ops.HouseholderProduct, s: Steps, packed: Window, scales: Window, q: Window
) -> None:
    def identity(old: Scalar) -> Scalar:
        return where(s.b.loop_index(_ROW).eq(s.b.loop_index(_COLUMN)), old.like(1), 0)

    s.assign("->ij", [q], identity)
    reflectors = _Reflectors(s, q)

    def step(j: Dim, width: Dim) -> None:
        panel, own_scales = packed.after(j, j).columns(width), scales.after(j).cut(width)
        reflectors.apply(panel, own_scales, q.after(j, j), adjoint=False)

    s.in_blocks(scales.shape[0], _REFLECTORS, step, backwards=True)


_BLOCKED: dict[type[ops.Factorization], tuple[Callable[..., None], int]] = {
    ops.Cholesky: (_cholesky, _BLOCK),
    ops.TriangularSolve: (_triangular_solve, _BLOCK),
    ops.Lu: (_lu, 32),
    ops.Qr: (_qr, 32),
    ops.HouseholderProduct: (_householder_product, 32),
}
"""Each blocked algorithm, and the largest matrix side at which blocking gains nothing."""


def gains_from_blocks(op: ops.Factorization) -> bool:
    if type(op) not in _BLOCKED or "transposed" in op.attributes:
        return False
    if any(x.type.size == 0 or 1 in x.type.shape[2:] for x in op.inputs):
        return False
    return not all(0 <= side <= _BLOCKED[type(op)][1] for side in op.inputs[0].type.shape[1:])


def in_blocks(
    op: ops.Factorization, b: Builder, finish: Callable[[ops.Factorization], None] = lambda _: None
) -> list[Value]:
    """Expands an op on memrefs into its blocked form, and gives the memrefs that it allocated.

    `finish` is called with each small factorization that is built.
    """
    s = Steps(b, op.inputs[0], finish)
    _BLOCKED[type(op)][0](op, s, *map(s.whole, op.operands))
    return s.scratch
