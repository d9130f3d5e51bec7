"""Removes the axes of size 1 from the tensors in a dispatch.

IREE would do so itself with a reshape before each read, and copy a strided tensor to the stack.
"""

from conversion.dialects import iree, scf, tensor
from conversion.emit import Builder
from conversion.interfaces.constants import scalar_constant
from conversion.ir import Operation, Region, Value

_ONLY_RETYPED = iree.Access, scf.For, scf.While, scf.If, scf.Yield, scf.Condition
"""Ops that need no change other than to their types."""


def drop_unit_axes_in(body: Region) -> None:
    """Drops the unit axes of a body's tensors, if its ops only index them and pass them on."""
    ops = [op for op in body.walk() if any(map(_has_units, (*op.operands, *op.results)))]
    if not all(
        isinstance(op, (*_ONLY_RETYPED, tensor.Extract, tensor.Insert, tensor.Dim)) for op in ops
    ):
        return
    for op in ops:
        if not isinstance(op, _ONLY_RETYPED):
            _drop_indices(op)
    for op in ops:
        for value in (*op.results, *(x for region in op.regions for x in region.args)):
            if _has_units(value):
                value.type = value.type.with_shape(size for size in value.type.shape if size != 1)


def _has_units(value: Value) -> bool:
    return 1 in value.type.shape


def _drop_indices(op: Operation) -> None:
    first = 2 if isinstance(op, tensor.Insert) else 1
    shape, indices = op.operands[first - 1].type.shape, op.operands[first:]
    if isinstance(op, tensor.Dim):
        axis = scalar_constant(indices[0])
        assert axis is not None
        kept = [Builder.ahead_of(op).index(axis.bits - shape[: axis.bits].count(1))]
    else:
        kept = [index for index, size in zip(indices, shape, strict=True) if size != 1]
    op.set_operands([*op.operands[:first], *kept])
