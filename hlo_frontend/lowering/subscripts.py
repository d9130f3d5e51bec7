"""Builds generics whose maps are spelled as in `einsum`, and reads or writes single slices."""

from collections.abc import Callable, Sequence

from conversion.emit import Builder, Dim, Scalar
from conversion.ir import AffineMap, Value
from typeconv import Type


def loops_of(
    b: Builder, subscripts: Sequence[Sequence[str]], inputs: Sequence[Value]
) -> tuple[list[AffineMap], list[Dim]]:
    """The maps of the inputs and of the result, and its shape. Its axes are the first loops."""
    *spelled, output = subscripts
    letters = list(dict.fromkeys(x for each in (output, *spelled) for x in each))
    maps = [AffineMap.projection(len(letters), map(letters.index, each)) for each in subscripts]
    places = {
        letter: (value, axis)
        for each, value in reversed(list(zip(spelled, inputs, strict=True)))
        for axis, letter in enumerate(each)
    }
    return maps, [b.dim(*places[letter]) for letter in output]


def each(
    b: Builder,
    equation: str,
    inputs: Sequence[Value],
    function: Callable[..., Scalar],
    element: Type | None = None,
) -> Value:
    """`function` of the inputs' elements. By default it gives the first input's element type."""
    maps, shape = loops_of(b, equation.replace("->", ",").split(","), inputs)
    return b.map(inputs, element or inputs[0].type.element, function, shape=shape, maps=maps[:-1])


def folded(
    b: Builder,
    equation: str,
    inputs: Sequence[Value],
    start: Scalar,
    function: Callable[..., Scalar],
) -> Value:
    """A reduction over the letters that the result lacks.

    `function` gets the inputs' elements, then the total so far.
    """
    maps, shape = loops_of(b, equation.replace("->", ",").split(","), inputs)
    reductions = range(len(shape), maps[0].dim_count)
    return b.generic(inputs, [b.full(shape, start)], maps, function, reductions)[0]


def summed(
    b: Builder,
    equation: str,
    inputs: Sequence[Value],
    term: Callable[..., Scalar],
    element: Type | None = None,
) -> Value:
    zero = b.constant(0, element or inputs[0].type.element)
    return folded(b, equation, inputs, zero, lambda *xs: xs[-1] + term(*xs[:-1]))


def line(b: Builder, source: Value, axis: int, at: Dim) -> Value:
    """The slice at one index of an axis, without that axis: a row of each matrix, say."""
    return b.drop_unit_axes(b.slice_along(source, axis, at, 1), [axis])


def with_line(b: Builder, target: Value, axis: int, at: Dim, source: Value) -> Value:
    offsets = [at if i == axis else 0 for i in range(target.type.rank)]
    return b.insert_slice(b.add_unit_axes(source, [axis]), target, offsets)
