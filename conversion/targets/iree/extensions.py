"""The cases in which IREE's own ops mean what ours do, at no higher cost.

IREE's stable sort is quadratic, its top-k drops NaN, and its FFT takes only powers of two, so those
are never used.
"""

from collections.abc import Sequence
from math import prod

from conversion.algorithms.scan import is_one_block
from conversion.algorithms.scatter import window_start
from conversion.dialects import iree
from conversion.dialects import linalg_ext as ext
from conversion.emit import Scalar
from conversion.ir import Value
from conversion.ir.sharing import is_self_contained
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet, require
from conversion.targets.iree.dispatch import fenced, unfused
from typeconv import I1, I32, I64, ComplexType

extension_rules = RuleSet()

_MANY_UPDATES = 1 << 16
_SLICE_OF_A_WORKGROUP = 64


def _require_plain(op: ext.ExtOp) -> None:
    require(len(op.outputs) == 1, "IREE's op has one operand")
    require(not isinstance(op.elements[0], ComplexType), "IREE's op has no complex numbers")
    require(is_self_contained(op.regions[0]), "its region reads values from outside")
    require(all(value.type.size != 0 for value in op.operands), "it has no elements")


@extension_rules.rule(ext.Scatter)
def scatter(op: ext.Scatter, new: ext.Scatter, b: Rewriter) -> Sequence[Value]:
    _require_plain(op)
    [updates], [original] = op.updates, op.outputs
    batch, depth = b.shape(op.indices)[:-1], len(op.dimension_map)
    window = updates.type.shape[len(batch) :]
    require(batch and depth, "IREE's op needs a list of indices")
    require(op.indices.type.element in (I32, I64), "its indices are narrow")
    require(set(op.dimension_map) == set(range(depth)), "it does not index the leading axes")
    require(
        window == (1,) * depth + original.type.shape[depth:], "its windows are not whole slices"
    )
    require(min(window) > 0, "the size of its windows is dynamic")
    is_narrow = 1 < prod(window) <= _SLICE_OF_A_WORKGROUP and not op.unique_indices
    require(not is_narrow or updates.type.size < _MANY_UPDATES, "our loops are quicker")

    def is_inside(*place: Scalar) -> Scalar:
        return b.constant(window_start(b, op, place)[1], I1)

    operands = [
        b.drop_unit_axes(updates, range(len(batch), len(batch) + depth)),
        op.indices,
        b.tabulate(batch, I1, is_inside),
        original,
    ]
    body = b.scalar_region(
        op.elements * 2, lambda new, old: b.inline(op.body, [old, new]), iree.Yield
    )
    attributes = {"dimension_map": op.dimension_map, "unique_indices": op.unique_indices}
    operands[:3] = (unfused(b, x) for x in operands[:3])  # fused in, each would go on the stack
    return b.create(iree.Scatter, operands, op.result_types, attributes, [body]).results


@extension_rules.rule(ext.Scan)
def scan(op: ext.Scan, new: ext.Scan, b: Rewriter) -> Value:
    _require_plain(op)
    require(not op.reverse, "IREE's op only runs forwards")
    require(is_one_block(op), "IREE's op would lose the small terms of a long sum")
    lines = [size for axis, size in enumerate(b.shape(op.inputs[0])) if axis != op.dimension]
    body = b.scalar_region(op.elements * 2, lambda *xs: b.inline(op.body, xs), iree.Yield)
    outputs = [op.outputs[0], b.full(lines, 0, op.elements[0])]
    attributes = {"dimension": op.dimension, "inclusive": True}
    inputs = [x if x.type.is_static else fenced(b, x) for x in op.inputs]  # or it goes on the stack
    return b.structured(iree.Scan, inputs, outputs, attributes, [body]).results[0]
