"""The threads share a factorization's matrices, and a solver's right-hand sides."""

from collections.abc import Sequence

from conversion.codegen.kernels.rules import KernelBuilder, kernel_rules
from conversion.codegen.kernels.tasks import Span, in_tasks, task_count
from conversion.codegen.marks import SHORT_LOOPS
from conversion.dialects import factorizations as ops
from conversion.emit.matrix_sizes import sizes_of
from conversion.emit.tensors import product
from conversion.ir import UNIT, Value

_ITERATIVE = ops.Eigh, ops.Svd, ops.Schur, ops.Eig
_FEWEST_COLUMNS = 128
_SHORTEST_VECTORISED = 8


@kernel_rules.rule(ops.Factorization)
def matrix_by_matrix(op: ops.Factorization, b: KernelBuilder) -> list[Value]:
    """Splits the operands among tasks, each of which runs a copy of the op on its share."""
    inputs, outputs = op.layout
    sizes = sizes_of(b, op.inputs, inputs)
    shared = "bp" if isinstance(op, ops.TriangularSolve) else "b"

    if op.parent_op and all(
        0 <= side < _SHORTEST_VECTORISED for x in op.operands for side in x.type.shape[1:]
    ):
        op.parent_op.set_attribute(SHORT_LOOPS, UNIT)

    def task(spans: Sequence[Span]) -> None:
        cut = dict(zip(shared, spans, strict=True))

        def part(whole: Value, entry: str) -> Value:
            letters = zip(ops.letters_in(entry), b.shape(whole), strict=True)
            bounds = [cut.get(letter, (0, size)) for letter, size in letters]
            return b.slice(whole, [start for start, _ in bounds], [z - a for a, z in bounds])

        parts = list(map(part, op.operands, inputs + outputs))
        b.insert(op.clone()).set_operands(parts)

    work = product(b.shape(op.outputs[0] if "p" in shared else op.inputs[0]))
    work *= 512 if isinstance(op, _ITERATIVE) else sizes["k"] + 16
    in_tasks(b, [sizes[x] for x in shared], task_count(work), task, [1, _FEWEST_COLUMNS])
    return []
