"""Element types and shapes from their text, within our limits."""

import math
import re

from typeconv import DYNAMIC, INDEX, FloatType, IntegerType, Shape, Signedness, Type
from typeconv.floats import FORMATS

MAX_RANK = 64
MAX_ELEMENTS = 2**48
MAX_INTEGER_WIDTH = 128


_SIGNEDNESS = {"i": Signedness.SIGNLESS, "si": Signedness.SIGNED, "ui": Signedness.UNSIGNED}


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
