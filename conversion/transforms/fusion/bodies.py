"""Builds the body of a fused generic. A program repeats itself, so each is built once."""

from typing import NamedTuple

from conversion.emit import Builder, Scalar
from conversion.ir import AffineMap, Region, ScalarAttr
from conversion.ir.sharing import share_if_possible
from typeconv import Type
from typeconv.caching import Recent

Member = tuple[Region, tuple[int, ...], AffineMap]
"""One op's share: its body, the slots of its arguments, and its loops in the fused op's terms."""


class Recipe(NamedTuple):
    """The slots hold the inputs, then the members' results. The constants count down from -1.

    The last member is the consumer, which also gets the outputs.
    """

    elements: tuple[Type, ...]
    input_count: int
    constants: tuple[ScalarAttr, ...]
    members: tuple[Member, ...]


_built: Recent[Recipe, Region] = Recent()


def fused_body(b: Builder, recipe: Recipe) -> Region:
    def compute(*arguments: Scalar) -> list[Scalar]:
        slots, outputs = [*arguments[: recipe.input_count]], arguments[recipe.input_count :]
        for body, places, counters in recipe.members:
            inputs = [
                b.scalar(b.materialize(recipe.constants[~at])) if at < 0 else slots[at]
                for at in places
            ]
            results = _inline(b, body, [*inputs, *outputs], counters)
            slots += results
        return results

    body = _built.get(recipe)
    if body is None:
        body = share_if_possible(b.scalar_region(recipe.elements, compute))
        if body.shared and all(part.shared for part, _, _ in recipe.members):
            _built[recipe] = body
    return body


def _inline(b: Builder, body: Region, arguments: list[Scalar], counters: AffineMap) -> list[Scalar]:
    """Inlines one member's body.

    A producer ignores its last argument, so it does not matter what it gets there.
    """
    mapping = {arg: x.value for arg, x in zip(body.args, arguments, strict=False)}

    def counter(loop: int) -> Scalar | int:
        indices = [b.loop_index(i) for i in range(counters.dim_count)]
        index: Scalar | int = counters.results[loop].evaluate(indices)
        return index

    b.inline_mapped(body, mapping, counter)
    return [b.scalar(mapping.get(value, value)) for value in body.yielded]
