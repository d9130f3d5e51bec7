"""Moves vectors to and from memory, and transposes a window in square blocks of them."""

from collections.abc import Callable, Sequence

from conversion.codegen.kernels.rules import KernelBuilder
from conversion.dialects import vector
from conversion.emit import Dim, Scalar
from conversion.ir import Value
from conversion.runtime.machine import Machine
from typeconv import F32, F64, IntegerType, Type, VectorType


def lanes_for(element: Type, machine: Machine) -> int:
    """The side of a square block of vectors, or 0 if such elements are not worth vectorising."""
    is_plain = element in (F32, F64) or (isinstance(element, IntegerType) and element.width >= 8)
    return min(16, machine.vector_bytes // element.element_bytes) if is_plain else 0


def load_vector(b: KernelBuilder, memory: Value, at: Dim, type: VectorType) -> Scalar:
    return b.scalar(b.emit(vector.Load, [memory, b.index(at)], type))


def store_vector(b: KernelBuilder, x: Scalar, memory: Value, at: Dim) -> None:
    b.create(vector.Store, [x.value, memory, b.index(at)])


def copy_transposed(
    b: KernelBuilder,
    source: Value,
    row_start: Callable[[Dim], Dim],
    shape: Sequence[Dim],
    target: Value,
    column_start: Callable[[Dim], Dim],
) -> None:
    """`target[column_start(j) + i] = source[row_start(i) + j]`, for each `(i, j)` of the shape."""
    lanes = lanes_for(source.type.element, b.machine)
    type = VectorType((lanes,), source.type.element)
    rows, columns = shape
    whole_rows, whole_columns = (size // lanes * lanes for size in shape)

    def block(i: Dim, j: Dim) -> None:
        loaded = [load_vector(b, source, row_start(i + k) + j, type) for k in range(lanes)]
        for k, column in enumerate(transposed(loaded)):
            store_vector(b, column, target, column_start(j + k) + i)

    def element(i: Dim, j: Dim) -> None:
        b.store(b.extract(source, [row_start(i) + j]), target, [column_start(j) + i])

    def cover(
        visit: Callable[[Dim, Dim], None], down: Sequence[Dim], across: Sequence[Dim], step: int
    ) -> None:
        def one_row(i: Scalar) -> None:
            b.for_range(across[0], across[1], lambda j: visit(i, j), step=step)

        if down[0] != down[1] and across[0] != across[1]:
            b.for_range(down[0], down[1], one_row, step=step)

    cover(block, (0, whole_rows), (0, whole_columns), lanes)
    cover(element, (0, whole_rows), (whole_columns, columns), 1)
    cover(element, (whole_rows, rows), (0, columns), 1)


def transposed(rows: list[Scalar]) -> list[Scalar]:
    """Transposes n vectors, by interleaving the upper half with the lower log2(n) times."""
    count, half = len(rows), len(rows) // 2
    masks = [
        tuple(side + lane for lane in range(start, start + half) for side in (0, count))
        for start in (0, half)
    ]
    for _ in range(count.bit_length() - 1):
        rows = [
            upper.apply(vector.Shuffle, lower, attributes={"mask": mask})
            for upper, lower in zip(rows[:half], rows[half:], strict=True)
            for mask in masks
        ]
    return rows
