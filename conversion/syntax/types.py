"""Types from their text. Most modules have only the plainest, and then never load the grammar."""

import math
import re

from typeconv import DYNAMIC, INDEX, FloatType, IntegerType, Shape, Signedness, TensorType, Type
from typeconv.caching import recent
from typeconv.floats import FORMATS

MAX_RANK = 64
MAX_ELEMENTS = 2**48
MAX_INTEGER_WIDTH = 128

_SIGNEDNESS = {"i": Signedness.SIGNLESS, "si": Signedness.SIGNED, "ui": Signedness.UNSIGNED}
_PLAIN = re.compile(r"(tensor<((?:(?:\d+|\?)x)*+))?(b?f\d+|u?i\d+)(?(1)>)", re.ASCII)


@recent
def parse_type(text: str) -> Type:
    """Raises ValueError, with the cause, if `text` is not a type."""
    if plain := _PLAIN.fullmatch(text):
        element = scalar_type(plain[3])
        return TensorType(shape_of(plain[2]), element) if plain[1] else element
    from conversion.syntax import grammar

    type: Type = grammar.parse(text, "type")
    return type


def scalar_type(name: str) -> Type:
    if name == "index":
        return INDEX
    if name in FORMATS:
        return FloatType(str(name))
    integer = re.fullmatch(r"([su]?i)(\d+)", name)
    if integer is None or not 0 < int(integer[2]) <= MAX_INTEGER_WIDTH:
        raise ValueError(f"unknown element type '{name}'")
    return IntegerType(int(integer[2]), _SIGNEDNESS[integer[1]])


def shape_of(sizes: str | None) -> Shape:
    shape = tuple(DYNAMIC if s == "?" else int(s) for s in re.findall(r"\d+|\?", sizes or ""))
    if len(shape) > MAX_RANK:
        raise ValueError(f"rank {len(shape)} is past the limit of {MAX_RANK}")
    if math.prod(size for size in shape if size > 0) > MAX_ELEMENTS:
        raise ValueError(f"the shape {sizes} is past the limit of 2^48 elements")
    return shape
