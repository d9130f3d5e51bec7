"""Builds the body of a fused generic. A program repeats itself, so each is built once."""

from typing import NamedTuple

from conversion.emit import Builder, Scalar
from conversion.ir import AffineMap, Region, ScalarAttr
from typeconv import Type


class Member(NamedTuple):
    """One op's share of the body. `counters` gives its loops in terms of the fused op's."""

    body: Region
    arguments: tuple[int, ...]
    counters: AffineMap


class Recipe(NamedTuple):
    """A member's arguments are places in a list: the inputs, the constants, the members' results.

    The last member is the consumer, which also gets the outputs.
    """

    elements: tuple[Type, ...]
    input_count: int
    constants: tuple[ScalarAttr, ...]
    members: tuple[Member, ...]


_built: dict[Recipe, Region] = {}


def fused_body(b: Builder, recipe: Recipe) -> Region:
    def compute(*arguments: Scalar) -> list[Scalar]:
        slots = [*arguments[: recipe.input_count]]
        slots += (b.scalar(b.materialize(constant)) for constant in recipe.constants)
        for member in recipe.members[:-1]:
            slots += _inline(b, member, [slots[slot] for slot in member.arguments])
        consumer = recipe.members[-1]
        inputs = [slots[slot] for slot in consumer.arguments]
        return _inline(b, consumer, [*inputs, *arguments[recipe.input_count :]])

    body = _built.get(recipe)
    if body is None:
        body = b.scalar_region(recipe.elements, compute)
        if body.shared and all(member.body.shared for member in recipe.members):
            _built[recipe] = body
    return body


def _inline(b: Builder, member: Member, arguments: list[Scalar]) -> list[Scalar]:
    body, counters = member.body, member.counters
    mapping = {arg: x.value for arg, x in zip(body.args, arguments, strict=False)}

    def counter(loop: int) -> Scalar | int:
        indices = [b.loop_index(i) for i in range(counters.dim_count)]
        index: Scalar | int = counters.results[loop].evaluate(indices)
        return index

    b.inline_mapped(body, mapping, counter)
    return [b.scalar(mapping.get(value, value)) for value in body.yielded]
