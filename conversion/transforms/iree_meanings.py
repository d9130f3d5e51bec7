"""IREE's ops in terms of ours, so that our engines can check what the target emits."""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.emit import Scalar, where
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.decompositions import decompositions
from conversion.rewrite.rules import require
from conversion.dialects import iree
from typeconv import DYNAMIC


@decompositions.rule(iree.Barrier)
def same_values(op: iree.Barrier, new: iree.Barrier, b: Rewriter) -> Sequence[Value]:
    return op.operands


@decompositions.rule(iree.Scan)
def scan(op: iree.Scan, new: iree.Scan, b: Rewriter) -> Sequence[Value]:
    require(op.inclusive and not op.results[1].uses, "only its inclusive scan is known")
    elements = [op.outputs[0].type.element] * 2
    body = b.scalar_region(elements, lambda *xs: b.inline(op.body, xs), ext.Yield)
    scanned = b.structured(ext.Scan, op.inputs, op.outputs[:1], {"dimension": op.dimension}, [body])
    return [scanned.result, op.outputs[1]]


@decompositions.rule(iree.Scatter)
def scatter(op: iree.Scatter, new: iree.Scatter, b: Rewriter) -> Value:
    batch, depth = op.mask.type.rank, len(op.dimension_map)

    def masked(*place: Scalar) -> Scalar:
        return where(b.extract(op.mask, place[:-1]), b.extract(op.indices, place), -1)

    indices = b.tabulate(b.shape(op.indices), op.indices.type.element, masked)
    updates = b.add_unit_axes(op.updates, range(batch, batch + depth))
    elements = [op.original.type.element] * 2
    body = b.scalar_region(elements, lambda old, x: b.inline(op.body, [x, old]), ext.Yield)
    attributes = {"dimension_map": op.dimension_map}
    return b.structured(ext.Scatter, [indices, updates], [op.original], attributes, [body]).result


@decompositions.rule(iree.Dispatch)
def dispatch(op: iree.Dispatch, new: iree.Dispatch, b: Rewriter) -> Sequence[Value]:
    """Runs its one workgroup here. A binding stands for the tensor that it holds at the time."""
    require(not op.workload, "it may have several workgroups")
    values = dict(zip(op.body.args, op.arguments, strict=False))
    own, sizes = iter(op.body.args[len(op.arguments) :]), map(b.as_dim, op.result_sizes)
    bindings = []
    for type, tied in zip(op.result_types, op.tied_operands, strict=True):
        shape = [next(sizes) if size == DYNAMIC else size for size in type.shape]
        bindings.append(next(own) if tied < 0 else op.body.args[tied])
        if tied < 0:
            values[bindings[-1]] = b.cast(b.empty(shape, type.element), type)
    for inner in op.body.body():
        if isinstance(inner, iree.Load):
            values[inner.result] = values[inner.values[0]]
        elif isinstance(inner, iree.Store):
            values[inner.values[1]] = values[inner.values[0]]
        else:
            b.clone(inner, values)
    return [values[binding] for binding in bindings]
