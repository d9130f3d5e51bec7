"""Types from their text. Most modules have only the plainest, and then never load the grammar."""

import re

from conversion.syntax.plain_types import scalar_type, shape_of
from typeconv import TensorType, Type
from typeconv.caching import recent

_PLAIN = re.compile(r"(tensor<((?:(?:\d+|\?)x)*+))?(b?f\d+|u?i\d+)(?(1)>)", re.ASCII)


@recent
def parse_type(text: str) -> Type:
    """Parses a type. Raises ValueError, with the cause, if `text` is not one."""
    if plain := _PLAIN.fullmatch(text):
        element = scalar_type(plain[3])
        return TensorType(shape_of(plain[2]), element) if plain[1] else element
    from conversion.syntax import grammar

    type: Type = grammar.parse(text, "type")
    return type
