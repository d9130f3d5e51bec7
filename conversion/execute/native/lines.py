"""Sorts, scans and top-k work line by line, so their lines are shared among the threads."""

from collections.abc import Sequence

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim
from conversion.emit.tensors import product
from conversion.execute.native.tasks import Span, in_tasks, task_count

_WORK_PER_ELEMENT = {ext.Sort: 256, ext.TopK: 8, ext.Scan: 8}


def in_parallel(b: Builder, op: ext.ExtOp) -> None:
    """Replaces an op by tasks, each with the same op on some of the lines."""
    if type(op) not in _WORK_PER_ELEMENT:
        return
    shape = b.shape(op.operands[0])
    axis = op.dimension if isinstance(op, ext.AlongAxis) else len(shape) - 1

    def task(spans: Sequence[Span]) -> None:
        offsets: list[Dim] = [start for start, _ in spans]
        sizes: list[Dim] = [stop - start for start, stop in spans]
        offsets.insert(axis, 0)
        views = {
            whole: b.slice(whole, offsets, [*sizes[:axis], b.dim(whole, axis), *sizes[axis:]])
            for whole in op.operands
        }
        b.insert(op.clone()).set_operands(views[whole] for whole in op.operands)

    work = product(shape) * _WORK_PER_ELEMENT[type(op)]
    in_tasks(b, [*shape[:axis], *shape[axis + 1 :]], task_count(work), task)
    op.erase()
