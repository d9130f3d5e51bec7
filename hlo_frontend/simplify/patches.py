"""Tensors that are zero but for a few small windows, as the gradient of a slice is."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve, frozen

from conversion.emit import Builder
from conversion.ir import Operation, Value
from hlo_frontend.dialect import elementwise as hlo
from hlo_frontend.dialect.base import scalar_tensor
from hlo_frontend.dialect.movement import (
    DynamicSlice,
    DynamicUpdateSlice,
    Pad,
    Reshape,
    Transpose,
)
from hlo_frontend.simplify.values import filled, reshaped, transposed
from typeconv import I64, IntegerType, Shape


@frozen
class Patch:
    """A window of `values` at `starts`, in the tensor reshaped to `view`."""

    view: Shape
    starts: Sequence[Value]
    values: Value

    def window_of(self, b: Builder, whole: Value) -> Value:
        sizes = self.values.type.shape
        operands = [reshaped(b, whole, self.view), *self.starts]
        return b.emit(DynamicSlice, operands, whole.type.with_shape(sizes), {"slice_sizes": sizes})

    def added_to(self, b: Builder, whole: Value, *, into: Value) -> Value:
        """Writes this window of `whole`, plus the patch, to `into`."""
        sums = b.emit(hlo.Add, [self.window_of(b, whole), self.values], self.values.type)
        base = reshaped(b, into, self.view)
        updated = b.emit(DynamicUpdateSlice, [base, sums, *self.starts], base.type)
        return reshaped(b, updated, whole.type.shape)


def first_patch(b: Builder, op: DynamicUpdateSlice | Pad) -> Patch:
    """The patch of an op that puts its operand among zeros."""
    if isinstance(op, DynamicUpdateSlice):
        return Patch(op.result.type.shape, op.starts, op.update)
    starts = [filled(b, low, scalar_tensor(I64)) for low in op.low]
    return Patch(op.result.type.shape, starts, op.source)


def patch_after(b: Builder, op: Operation, sparse: Value, patch: Patch) -> Patch:
    """What becomes of a patch of one operand, in an op that keeps zeros."""
    if isinstance(op, Reshape):
        return patch
    if isinstance(op, Transpose):
        starts = [patch.starts[axis] for axis in op.permutation]
        return Patch(op.result.type.shape, starts, transposed(b, patch.values, op.permutation))
    if isinstance(op, Pad):
        axes = zip(patch.starts, patch.view, patch.values.type.shape, op.low, strict=True)
        starts = [_moved(b, start, size - width, low) for start, size, width, low in axes]
        return Patch(op.result.type.shape, starts, patch.values)
    operands = [
        patch.values if x is sparse else patch.window_of(b, x) if x.type.rank else x
        for x in op.operands
    ]
    type = patch.values.type.with_element(op.result.type.element)
    return evolve(patch, values=b.emit(op.__class__, operands, type, op.attributes))


def _moved(b: Builder, start: Value, last: int, low: int) -> Value:
    """Clamps a start and adds `low` to it in i64, since its own type may be too narrow."""
    own, wide = start.type, scalar_tensor(I64)
    assert isinstance(own.element, IntegerType)
    first, last_own = (filled(b, x, own) for x in (0, min(last, own.element.max)))
    inside = b.emit(hlo.Convert, [b.emit(hlo.Clamp, [first, start, last_own], own)], wide)
    return b.emit(hlo.Add, [inside, filled(b, low, wide)], wide)
