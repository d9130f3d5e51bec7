"""Sorts, scans, top-k and transforms work line by line, so the threads share their lines."""

from collections.abc import Sequence

from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.tasks import Span, in_tasks, task_count
from conversion.dialects import linalg_ext as ext
from conversion.emit.tensors import product
from conversion.ir import Value

# A transform calls the host, which takes the interpreter's lock, so its tasks are few and large.
_WORK_PER_ELEMENT = {ext.Sort: 256, ext.TopK: 8, ext.Scan: 8, ext.Fft: 1}


@kernel_rules.rule(*_WORK_PER_ELEMENT)
def line_by_line(op: ext.ExtOp, b: KernelBuilder) -> list[Value]:
    """Splits the lines among tasks, each of which runs a copy of the op on its share."""
    shape = b.shape(op.operands[0])
    if isinstance(op, ext.AlongAxis):
        batch = [axis for axis in range(len(shape)) if axis != op.dimension]
    else:
        batch = list(range(len(shape) - (len(op.lengths) if isinstance(op, ext.Fft) else 1)))

    def task(spans: Sequence[Span]) -> None:
        def part(whole: Value) -> Value:
            cut = dict(zip(batch, spans, strict=True))
            bounds = [cut.get(axis, (0, size)) for axis, size in enumerate(b.shape(whole))]
            return b.slice(whole, [start for start, _ in bounds], [z - a for a, z in bounds])

        parts = list(map(part, op.operands))
        b.insert(op.clone()).set_operands(parts)

    work = product(shape) * _WORK_PER_ELEMENT[type(op)]
    in_tasks(b, [shape[axis] for axis in batch], task_count(work), task)
    return []
