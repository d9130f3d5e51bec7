"""What lowerings do with a tensor of shape `[batch, rows, columns]`."""

from collections.abc import Callable, Sequence

from conversion.dialects import factorizations as ops
from conversion.emit import Builder, Scalar, minimum, where
from conversion.emit.complex_numbers import conjugate
from conversion.emit.matrix_sizes import sizes_of
from conversion.ir import Value
from hlo_frontend.lowering.subscripts import each, folded
from typeconv import I32

ROW, COLUMN = 1, 2


def factors_of(
    b: Builder, kind: type[ops.Factorization], inputs: Sequence[Value], **flags: bool
) -> list[Value]:
    attributes = {key: True for key, is_set in flags.items() if is_set}
    reads, writes = kind(attributes=attributes).layout
    sizes, element = sizes_of(b, inputs, reads), inputs[0].type.element
    outputs = [b.empty(ops.shape_in(x, sizes), ops.element_in(x, element)) for x in writes]
    return b.structured(kind, inputs, outputs, attributes).results


def transposed(b: Builder, matrices: Value, *, conjugated: bool = False) -> Value:
    return each(b, "bji->bij", [matrices], conjugate if conjugated else lambda x: x)


def first_along(
    b: Builder, subscripts: str, source: Value, holds: Callable[[Scalar], Scalar]
) -> Value:
    """For each matrix, the first index `i` whose element `holds`, counted from 1; else 0."""

    def earliest(x: Scalar, so_far: Scalar) -> Scalar:
        return minimum(so_far, where(holds(x), b.loop_index(1).to(I32) + 1, I32.max))

    first = folded(b, f"{subscripts}->b", [source], b.constant(I32.max, I32), earliest)
    return b.map([first], I32, lambda x: where(x.eq(I32.max), 0, x))


def first_on_diagonal(b: Builder, matrices: Value, holds: Callable[[Scalar], Scalar]) -> Value:
    batch, rows, columns = b.shape(matrices)
    square = b.slice(matrices, [0, 0, 0], [batch, *[minimum(rows, columns)] * 2])
    return first_along(b, "bii", square, holds)
