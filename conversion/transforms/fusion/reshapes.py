"""What the families of reshape fusion share."""

from collections.abc import Callable, Sequence

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Dim
from conversion.interfaces import shaped
from conversion.interfaces.layouts import Groups
from conversion.ir import Value
from conversion.rewrite.rules import Refusal, require

Control = Callable[[shaped.Reshape, Generic], bool]
"""Gets a reshape and the generic next to it, and may veto their fusion."""


def wide_shape(reshape: shaped.Reshape) -> Sequence[int]:
    return (reshape.result if reshape.expands else reshape.source).type.shape


def only_unit_dim_reshape(reshape: shaped.Reshape, generic: Generic) -> bool:
    """A control that allows just the reshapes which add or drop dimensions of size 1."""
    shape = wide_shape(reshape)
    return all(sum(shape[axis] != 1 for axis in group) <= 1 for group in reshape.groups)


def skip_unit_dim_reshape(reshape: shaped.Reshape, generic: Generic) -> bool:
    """The default control. Folding such a reshape would undo the removal of unit dimensions."""
    return not only_unit_dim_reshape(reshape, generic)


def any_reshape(reshape: shaped.Reshape, generic: Generic) -> bool:
    return True


def sole_producer(reshape: shaped.Reshape) -> Generic:
    """The generic whose only user is this reshape, and so can be rebuilt in its place.

    Raises Refusal if there is none.
    """
    op = reshape.source.producer
    if not isinstance(op, Generic):
        raise Refusal("its source is not the result of a generic")
    require(len(op.results) == len(reshape.source.uses) == 1, "its producer has other users")
    require(op.parent is reshape.parent, "its producer stands in another region")
    require(not op.has_effects, "its producer has effects")
    return op


def first_that_folds(
    op: Generic, kind: type, fold: Callable[[int], Sequence[Value]]
) -> Sequence[Value]:
    """Tries `fold` on each input that an op of this kind gives."""
    reasons = []
    for position, value in enumerate(op.inputs if op.results else ()):
        if isinstance(value.producer, kind):
            try:
                return fold(position)
            except Refusal as refusal:
                reasons.append(f"input {position}: {refusal}")
    raise Refusal("; ".join(reasons) or "no input comes from such a reshape")


def expanded(b: Builder, value: Value, groups: Groups, shape: Sequence[Dim]) -> Value:
    if len(shape) == value.type.rank:
        return value
    return _remade(b, value, shape) or b.expand(value, groups, shape)


def collapsed(b: Builder, value: Value, groups: Groups) -> Value:
    shape = shaped.collapsed_shape(value.type.shape, groups)
    remade = _remade(b, value, shape) if value.type.is_static else None
    return remade or b.collapse(value, groups)


def _remade(b: Builder, value: Value, shape: Sequence[Dim]) -> Value | None:
    """A new empty or filled tensor of `shape`, if the value is such a tensor, and else None."""
    op = value.producer
    if not isinstance(op, tensor.Empty | Fill):
        return None
    empty = b.empty(shape, value.type.element)
    return b.named(Fill, op.inputs, empty) if isinstance(op, Fill) else empty
