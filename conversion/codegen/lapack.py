"""Leaves factorizations to the host's LAPACK, where that is faster than our loops."""

from conversion.dialects import factorizations as ops
from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import LibraryCall
from conversion.emit import Builder
from conversion.ir import DictAttr
from conversion.rewrite.passes import register_pass

_NOT_BLOCKED = (
    ops.Eigh, ops.Svd, ops.Schur, ops.Eig,
    ops.Hessenberg, ops.Tridiagonal, ops.PivotedQr, ops.Reflect,
)  # fmt: skip
_FEWEST_MATRICES, _LONGEST_SIDE = 64, 16


@register_pass("codegen-call-lapack")
def call_lapack(module: Module) -> None:
    """Calls LAPACK for a factorization with no blocked form, unless it has many small matrices."""
    for op in module.skim():
        if isinstance(op, _NOT_BLOCKED) and not _has_many_small_matrices(op):
            attributes = {"routine": op.routine, "options": DictAttr.of(op.option_texts)}
            call = Builder.ahead_of(op).structured(LibraryCall, op.inputs, op.outputs, attributes)
            op.replace_with(call.results)


def _has_many_small_matrices(op: ops.Factorization) -> bool:
    count, *sides = op.inputs[0].type.shape
    return not 0 <= count < _FEWEST_MATRICES and all(0 <= side <= _LONGEST_SIDE for side in sides)
