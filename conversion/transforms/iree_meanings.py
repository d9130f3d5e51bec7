"""IREE's ops in terms of ours, so that output for IREE also runs on our engines and elsewhere."""

from collections.abc import Sequence

from conversion.dialects import iree
from conversion.dialects import linalg_ext as ext
from conversion.dialects.builtin import Module
from conversion.emit import Dim, Scalar, where
from conversion.ir import Operation, Value
from conversion.rewrite.conversion import Conversion, Rewriter, Target
from conversion.rewrite.decompositions import decompositions
from conversion.rewrite.rules import require
from typeconv import DYNAMIC


def without_iree_ops(module: Module) -> None:
    kinds = iree.Barrier, iree.TieShape, iree.Scan, iree.Scatter, iree.Dispatch
    if any(isinstance(op, kinds) for op in module.skim()):
        Conversion(Target().legal(Operation).illegal(*kinds), decompositions).apply(module)


@decompositions.rule(iree.Barrier, iree.TieShape)
def same_values(op: Operation, new: Operation, b: Rewriter) -> Sequence[Value]:
    return op.operands[: len(op.results)]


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
    """Runs the workgroups one after another.

    A binding becomes the tensor that it holds at the time.
    """
    count = _workgroup_count(b, op)
    own, sizes = iter(op.body.args[len(op.arguments) :]), map(b.as_dim, op.result_sizes)
    written: dict[Value, Value] = {}
    for type, tied in zip(op.result_types, op.tied_operands, strict=True):
        shape = [next(sizes) if size == DYNAMIC else size for size in type.shape]
        if tied < 0:
            written[next(own)] = b.cast(b.empty(shape, type.element), type)
        else:
            written[op.body.args[tied]] = op.arguments[tied]

    def run(place: Sequence[Dim], *contents: Value) -> list[Value]:
        values = dict(zip(op.body.args, op.arguments, strict=False))
        values.update(zip(written, contents, strict=True))
        for inner in op.body.body():
            if isinstance(inner, iree.WorkgroupId):
                values[inner.result] = b.index(place[inner.dimension])
            elif isinstance(inner, iree.Load):
                box, omitted = _box(b, inner, values), _omitted_axes(inner, inner.result)
                loaded = b.slice(values[inner.binding], *box, drop=omitted)
                values[inner.result] = b.cast(loaded, inner.result.type)
            elif isinstance(inner, iree.Store):
                offsets, _, strides = _box(b, inner, values)
                stored = b.add_unit_axes(values[inner.value], _omitted_axes(inner, inner.value))
                whole = values[inner.binding]
                values[inner.binding] = b.insert_slice(stored, whole, offsets, strides)
            else:
                b.clone(inner, values)
        return [values[binding] for binding in written]

    return b.for_each(count, run, list(written.values()))


def _workgroup_count(b: Rewriter, op: iree.Dispatch) -> list[Dim]:
    """The number of workgroups on each axis. Where that is left to IREE, one does all the work."""
    if op.workgroup_count.first is None:
        require(not op.workload, "it does not say how many workgroups it has")
        return [1, 1, 1]
    return [x.as_dim() for x in b.inline(op.workgroup_count, list(map(b.scalar, op.workload)))]


def _omitted_axes(op: iree.Access, value: Value) -> list[int]:
    """The axes of the box that a value of lower rank lacks: the first ones of size 1."""
    units = [axis for axis, size in enumerate(op.static_sizes) if size == 1]
    return units[: len(op.static_sizes) - value.type.rank]


def _box(b: Rewriter, op: iree.Load | iree.Store, values: dict[Value, Value]) -> list[list[Dim]]:
    """The offsets, sizes and strides of a load or a store."""
    given = (b.as_dim(values[x]) for x in (*op.offsets, *op.sizes, *op.strides))
    lists = op.static_offsets, op.static_sizes, op.static_strides
    return [[next(given) if x == DYNAMIC else x for x in entries] for entries in lists]
