"""The pass `hlo-refine-shapes`, and the spelling of its shapes, such as `3x?,*,scalar`."""

import operator
import re
from collections.abc import Iterable

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Error
from conversion.rewrite.passes import register_pass
from typeconv import DYNAMIC, Shape

GivenShapes = Iterable[Iterable[int | None] | None]
"""A shape for each argument. None leaves a shape, or a size, as it is."""

_ANY, _SCALAR = "*", "scalar"


@register_pass("hlo-refine-shapes")
def refine_shapes(module: Module, *, shapes: str = "") -> None:
    """Gives the arguments shapes such as `3x?,*,scalar`, and works out the sizes that follow."""
    from hlo_frontend.normalize.refinement.refiner import refine_entry  # slow to import

    functions = (op for op in module.body if isinstance(op, Func) and not op.is_declaration)
    public = [function for function in functions if function.is_public]
    entries = [x for x in public if x.symbol == "main"] or public
    if len(entries) != 1:
        raise Error("shapes are those of one function's arguments, so name the entry")
    refine_entry(module, entries[0], [_parsed(text) for text in shapes.split(",") if shapes])


def spell_shapes(shapes: GivenShapes) -> str:
    try:
        return ",".join(
            _ANY if shape is None else "x".join(map(_spell_size, shape)) or _SCALAR
            for shape in shapes
        )
    except (TypeError, ValueError):
        raise Error(
            f"shapes must have a tuple of sizes, or None, for each argument; got {shapes!r}"
        ) from None


def _spell_size(size: int | None) -> str:
    if size is not None and operator.index(size) < 0:
        raise ValueError("it is negative")
    return "?" if size is None else str(operator.index(size))


def _parsed(text: str) -> Shape | None:
    if text in (_ANY, _SCALAR):
        return None if text == _ANY else ()
    if not re.fullmatch(r"(\d{1,18}|\?)(x(\d{1,18}|\?))*", text):
        raise Error(f"'{text}' is not a shape such as 3x?, {_ANY} or {_SCALAR}")
    return tuple(DYNAMIC if size == "?" else int(size) for size in text.split("x"))
