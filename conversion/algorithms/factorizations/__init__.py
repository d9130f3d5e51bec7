"""The matrix factorizations, one matrix at a time and element by element."""

from collections.abc import Callable, Sequence
from typing import Any

from conversion.algorithms.factorizations import eig, eigh, reflectors, schur, svd
from conversion.algorithms.factorizations.views import View
from conversion.algorithms.lines import finished, scratch
from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Dim, maximum, minimum
from conversion.emit.procedures import Procedure
from conversion.ir import Value

ALGORITHMS: dict[type[ops.Factorization], Callable[..., None]] = {
    ops.Eigh: eigh.eigh,
    ops.Svd: svd.svd,
    ops.Schur: schur.schur,
    ops.Eig: eig.eig,
    ops.Hessenberg: reflectors.hessenberg,
    ops.Tridiagonal: reflectors.tridiagonal,
    ops.PivotedQr: reflectors.pivoted_qr,
    ops.Reflect: reflectors.multiply_by_q,
}
"""Each takes its op, a procedure, and views of one matrix's inputs, outputs and scratch."""

_SCRATCH: dict[type[ops.Factorization], Callable[[Any], list[str]]] = {
    ops.Eigh: lambda _: eigh.SCRATCH,
    ops.Svd: lambda _: svd.SCRATCH,
    ops.Schur: lambda _: schur.SCRATCH,
    ops.Eig: eig.scratch_for,
}


def sizes_of(b: Builder, inputs: Sequence[Value], layout: Sequence[str]) -> dict[str, Dim]:
    shapes = [b.shape(x) for x in inputs]
    return ops.sizes_by_letter(layout, shapes, minimum, lambda n: maximum(n - 1, 0))


def scratch_arrays(b: Builder, op: ops.Factorization) -> list[Value]:
    sizes, element = sizes_of(b, op.inputs, op.layout[0]), op.inputs[0].type.element
    return [
        scratch(b, op, ops.shape_in(entry, sizes)[1:], ops.element_in(entry, element))
        for entry in _SCRATCH.get(type(op), lambda _: [])(op)
    ]


def factorize(op: ops.Factorization, b: Builder, room: Sequence[Value] = ()) -> Sequence[Value]:
    p, room = Procedure(b), room or scratch_arrays(b, op)
    views = [View(p.array(x), tuple(b.shape(x)), lambda *at: at) for x in (*op.operands, *room)]
    count = len(op.operands)
    with p.loop(0, views[0].length) as matrix:
        ALGORITHMS[type(op)](op, p, *(x.row(matrix) for x in views[:count]), *views[count:])
    return finished(b, op, [x.cell.value for x in views[len(op.inputs) : count]], room)
