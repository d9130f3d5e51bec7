"""Loops over elements as dispatches, in which each workgroup takes a share of the lines.

Left in the function, they would run on IREE's host, which copies a whole tensor for each element
that is stored. And a dispatch has a small stack, so its scratch memory must be passed in.
"""

from collections.abc import Sequence

from conversion.algorithms import expansions
from conversion.algorithms.factorizations import factorize, scratch_types
from conversion.algorithms.sort import merge_sort, scratch_shape
from conversion.dialects import iree
from conversion.dialects import linalg_ext as ext
from conversion.dialects.factorizations import Eig, Factorization, Schur
from conversion.emit import Builder, Dim, Scalar, maximum, minimum
from conversion.emit.tensors import surely_divides
from conversion.ir import Value
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import RuleSet
from conversion.targets.iree.dispatch import Binding, launch, unfused
from conversion.targets.iree.shares import Shares, independent_shares
from conversion.targets.iree.unit_axes import drop_unit_axes_in
from typeconv import I32, INDEX, TensorType, Type

loop_rules = RuleSet()

_LONG_LINE = 8192
_PIECES, _MERGED_AT_ONCE = 16, 4


@loop_rules.rule(ext.AlongAxis, ext.TopK, ext.Scatter, Factorization)
def to_dispatch(op: ext.ExtOp, new: ext.ExtOp, b: Rewriter) -> Sequence[Value]:
    if isinstance(op, Schur | Eig):
        raise op.error("has too many loops for IREE's bufferization; lower to the target upstream")
    # Empty index vectors still put a window at the origin, so indices do not count.
    arrays = [*op.updates, *op.outputs] if isinstance(op, ext.Scatter) else op.operands
    if any(value.type.size == 0 for value in arrays):
        return factorize(op, b) if isinstance(op, Factorization) else op.outputs
    shares = independent_shares(b, op, in_place=_is_in_place(op))
    if isinstance(op, ext.Sort) and _has_few_long_lines(op, shares):
        return _sorted_in_pieces(b, op)
    return _in_workgroups(b, op, op.inputs, shares)


def _has_few_long_lines(op: ext.Sort, shares: Shares) -> bool:
    is_few = isinstance(shares.workgroups, int) and shares.workgroups < _MERGED_AT_ONCE
    return is_few and not 0 <= op.inputs[0].type.shape[op.dimension] < _LONG_LINE


def _sorted_in_pieces(b: Builder, op: ext.Sort) -> Sequence[Value]:
    """Sorts pieces of each line in parallel, then merges them with ever fewer workgroups."""
    length, lines = b.dim(op.inputs[0], op.dimension), op.inputs
    run: Dim = 1
    size, pieces = maximum((length + _PIECES - 1) // _PIECES, 1), _PIECES
    while pieces:
        shares = Shares.of([op.dimension] * len(op.operands), length, size)
        lines = _in_workgroups(b, op, lines, shares, run)
        run, size, pieces = size, size * _MERGED_AT_ONCE, pieces // _MERGED_AT_ONCE
    return lines


def _is_in_place(op: ext.ExtOp) -> bool:
    """Whether the op can update its output in place.

    IREE merges equal operands even if they are to be written, so the output must be the only one,
    and must not also be read as an input.
    """
    is_lone = len(op.outputs) == 1 and op.outputs[0] not in (*op.inputs, *_captured(op))
    return op.reads_output(0) and is_lone


def _captured(op: ext.ExtOp) -> list[Value]:
    return [x for region in op.regions for x in region.captures()]


def _scratch_types(b: Builder, op: ext.ExtOp, shares: Shares) -> list[tuple[list[Dim], Type]]:
    """The shape and the element type of each scratch array that one workgroup needs."""
    if isinstance(op, ext.Sort):
        rows, length = scratch_shape(b, op)
        length = shares.size if shares.axes[0] == op.dimension else length
        return [([rows, length], element) for element in op.elements]
    return scratch_types(b, op) if isinstance(op, Factorization) else []


def _in_workgroups(
    b: Builder, op: ext.ExtOp, inputs: Sequence[Value], shares: Shares, sorted_run: Dim = 1
) -> Sequence[Value]:
    captured, in_place, count = _captured(op), _is_in_place(op), len(op.outputs)
    # A scalar of any type can travel as a tensor.
    carriers = [b.from_elements([b.scalar(x)]) if _is_scalar(x) else x for x in captured]
    originals = op.outputs if op.reads_output(0) and not in_place else ()
    rooms = _scratch_types(b, op, shares)
    scratch = [
        b.empty([shares.workgroups * rows, *rest], element) for (rows, *rest), element in rooms
    ]

    def fill(b: Builder, bindings: list[Binding], numbers: list[Dim]) -> None:
        extent, size, run, *heights = numbers
        workgroup = _workgroup(b)
        start = workgroup * size
        own = size if _is_even(shares) else minimum(size, extent - start)
        remaining = iter(bindings)

        def take(axes: Sequence[int | None]) -> list[Binding]:
            pairs = zip(axes, remaining, strict=False)
            return [x if axis is None else x.along(axis, start, own) for axis, x in pairs]

        read = [x.load(b) for x in take(shares.axes[:-count])]
        carried = [x.load(b) for x in take([None] * len(captured))]
        starts = [x.load(b) for x in take(shares.axes[-count:] if originals else ())]
        targets = take(shares.axes[-count:])
        outputs = [x.load(b) for x in targets]
        room = [
            x.along(0, workgroup * height, height).load(b)
            for x, height in zip(remaining, heights, strict=True)
        ]
        if originals:
            outputs = [_copied(b, x, output) for x, output in zip(starts, outputs, strict=True)]
        pairs = zip(captured, carried, strict=True)
        share = op.clone({old: b.extract(x).value if _is_scalar(old) else x for old, x in pairs})
        share.set_operands([*read, *outputs])
        for target, result in zip(targets, _expanded(b, share, room, run), strict=True):
            target.store(b, result)
        share.erase()
        drop_unit_axes_in(b.region)

    numbers = [shares.extent, shares.size, sorted_run, *(shape[0] for shape, _ in rooms)]
    if in_place:  # IREE crashes if it finds that an input equals the tensor that is changed
        inputs = [unfused(b, x) if _may_be_equal(x, op.outputs[0]) else x for x in inputs]
    read, written = [*inputs, *carriers, *originals], [*op.outputs, *scratch]
    return launch(
        b, read, written, fill, workgroups=shares.workgroups, numbers=numbers, in_place=in_place
    )[:count]


def _workgroup(b: Builder) -> Scalar:
    """The workgroup's number, passed through a linalg op without loops.

    For a GPU, IREE bufferizes a dispatch only if it has a linalg op. This one gets it one thread.
    """
    number = b.scalar(b.create(iree.WorkgroupId, (), [INDEX], {"dimension": 0}).result).to(I32)
    return b.extract(b.tabulate([], I32, lambda: number + 1)).to(INDEX) - 1


def _expanded(b: Builder, op: ext.ExtOp, room: Sequence[Value], run: Dim) -> Sequence[Value]:
    if isinstance(op, ext.Sort):
        return merge_sort(op, b, room, run)
    results = expansions[type(op)][0].apply(op, b, *[room] * bool(room))
    assert isinstance(results, Sequence)
    return results


def _copied(b: Builder, source: Value, target: Value) -> Value:
    """Copies with loops, since IREE would distribute a `linalg.copy` over the workgroups again."""

    def copy(place: Sequence[Dim], target: Value) -> list[Value]:
        return [b.store(b.extract(source, place), target, place)]

    [copied] = b.for_each(b.shape(source), copy, [target])
    assert isinstance(copied, Value)
    return copied


def _is_even(shares: Shares) -> bool:
    """Whether there are several shares, all of one static size.

    A lone share does not count, since then nothing would use the workgroup's number.
    """
    _, extent, size, workgroups = shares
    return surely_divides(size, extent) and workgroups != 1


def _may_be_equal(x: Value, y: Value) -> bool:
    return x.type.element is y.type.element and x.type.size == y.type.size


def _is_scalar(value: Value) -> bool:
    return not isinstance(value.type, TensorType)
