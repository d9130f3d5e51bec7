"""The sizes that the letters of a factorization's layout stand for, at run time."""

from collections.abc import Sequence

from conversion.dialects.factorizations import sizes_by_letter
from conversion.emit.builder import Builder
from conversion.emit.scalar import Dim, maximum, minimum
from conversion.ir import Value


def sizes_of(b: Builder, inputs: Sequence[Value], layout: Sequence[str]) -> dict[str, Dim]:
    shapes = [b.shape(x) for x in inputs]
    return sizes_by_letter(layout, shapes, minimum, lambda n: maximum(n - 1, 0))
