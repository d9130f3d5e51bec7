"""What the expansions share: lines along an axis, and arrays that change together."""

from collections.abc import Callable, Iterable, Sequence

from conversion.dialects import memref
from conversion.dialects.linalg_ext import ExtOp
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import Value
from typeconv import Type

Line = Callable[[Dim], list[Dim]]
"""Gives the indices of an element from its position along a line."""


def for_each_line(
    b: Builder,
    like: Value,
    axis: int,
    body: Callable[..., Sequence[Value]],
    carried: Sequence[Value],
) -> list[Value]:
    """Loops over the lines of `like` along `axis`.

    `body(line, *carried)` gives the next carried arrays.
    """
    shape = [1 if i == axis else size for i, size in enumerate(b.shape(like))]

    def visit(start: Sequence[Dim], *current: Value) -> Sequence[Value]:
        return body(lambda at: [*start[:axis], at, *start[axis + 1 :]], *current)

    return b.for_each(shape, visit, carried)


def read_all(b: Builder, arrays: Iterable[Value], place: Sequence[Dim]) -> list[Scalar]:
    return [b.extract(array, place) for array in arrays]


def write_all(
    b: Builder, elements: Iterable[Scalar], arrays: Iterable[Value], place: Sequence[Dim]
) -> list[Value]:
    return [b.store(x, array, place) for x, array in zip(elements, arrays, strict=True)]


def scratch(b: Builder, op: ExtOp, shape: Sequence[Dim], element: Type) -> Value:
    """An uninitialised tensor or memref, whichever the op works on."""
    return b.empty(shape, element) if op.results else b.allocate(shape, element)


def finished(
    b: Builder, op: ExtOp, outputs: Sequence[Value], scratches: Sequence[Value] = ()
) -> Sequence[Value]:
    """Gives the values that replace the op's results.

    An op on memrefs has none, and its scratch is freed here.
    """
    if op.results:
        return outputs
    for array in scratches:
        b.create(memref.Dealloc, [array])
    return ()
