"""The matrix factorizations, one matrix at a time and element by element."""

from collections.abc import Callable, Sequence
from typing import Any

from conversion.algorithms.factorizations import eig, eigh, elimination, reflectors, schur, svd
from conversion.algorithms.factorizations.blocked import gains_from_blocks, in_blocks
from conversion.algorithms.factorizations.views import View, copy
from conversion.algorithms.lines import finished, scratch
from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Dim
from conversion.emit.matrix_sizes import sizes_of
from conversion.emit.procedures import Procedure
from conversion.ir import Value
from typeconv import Type

ALGORITHMS: dict[type[ops.Factorization], Callable[..., None]] = {
    ops.Cholesky: elimination.cholesky,
    ops.Lu: elimination.lu,
    ops.Qr: reflectors.qr,
    ops.HouseholderProduct: reflectors.householder_product,
    ops.TriangularSolve: elimination.triangular_solve,
    ops.TridiagonalSolve: elimination.tridiagonal_solve,
    ops.Eigh: eigh.eigh,
    ops.Svd: svd.svd,
    ops.Schur: schur.schur,
    ops.Eig: eig.eig,
    ops.Hessenberg: reflectors.hessenberg,
    ops.Tridiagonal: reflectors.tridiagonal,
    ops.PivotedQr: reflectors.pivoted_qr,
    ops.Reflect: reflectors.multiply_by_q,
}
"""The algorithm for each op.

It takes the op, a procedure, and views of one matrix's inputs, outputs and scratch.
"""

_SCRATCH: dict[type[ops.Factorization], Callable[[Any], list[str]]] = {
    ops.Eigh: lambda _: eigh.SCRATCH,
    ops.Svd: lambda _: svd.SCRATCH,
    ops.Schur: lambda _: schur.SCRATCH,
    ops.Eig: eig.scratch_for,
}


def scratch_types(b: Builder, op: ops.Factorization) -> list[tuple[list[Dim], Type]]:
    sizes, element = sizes_of(b, op.inputs, op.layout[0]), op.inputs[0].type.element
    return [
        (ops.shape_in(entry, sizes)[1:], ops.element_in(entry, element))
        for entry in _SCRATCH.get(type(op), lambda _: [])(op)
    ]


def factorize(op: ops.Factorization, b: Builder, room: Sequence[Value] = ()) -> Sequence[Value]:
    room = room or [scratch(b, op, *type) for type in scratch_types(b, op)]
    return finished(b, op, _run(op, b, op.outputs, room), room)


def factorize_in_memrefs(op: ops.Factorization, b: Builder) -> Sequence[Value]:
    """Expands an op on tensors into loops on memrefs.

    Freeing them is left to a deallocation pass, as after bufferization.
    """

    def allocated(like: Value) -> Value:
        return b.allocate(b.shape(like), like.type.element)

    def expand(small: ops.Factorization) -> None:
        factorize(small, b)
        small.erase()

    outputs = list(map(allocated, op.outputs))
    if gains_from_blocks(op):
        inputs = [_copied(b, x, allocated(x)) for x in op.inputs]
        on_memrefs = b.structured(type(op), inputs, outputs, op.attributes)
        in_blocks(on_memrefs, b, expand)
        on_memrefs.erase()
    else:
        _run(op, b, outputs, [b.allocate(*type) for type in scratch_types(b, op)])
    return [_copied(b, x, result) for x, result in zip(outputs, op.outputs, strict=True)]


def _copied(b: Builder, source: Value, target: Value) -> Value:
    p = Procedure(b)
    copy(p, View.of(p, source), written := View.of(p, target))
    return written.cell.value


def _run(
    op: ops.Factorization, b: Builder, outputs: Sequence[Value], room: Sequence[Value]
) -> list[Value]:
    p = Procedure(b)
    reads, writes, scratches = ([View.of(p, x) for x in xs] for xs in (op.inputs, outputs, room))
    with p.loop(0, reads[0].length) as matrix:
        ALGORITHMS[type(op)](op, p, *(x.row(matrix) for x in reads + writes), *scratches)
    return [x.cell.value for x in writes]
