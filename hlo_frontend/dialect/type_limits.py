"""Which of the framework's types the specification allows."""

import re
from math import inf

from typeconv import (
    DYNAMIC,
    F32,
    F64,
    I1,
    ComplexType,
    IntegerType,
    QuantizedType,
    TensorType,
    Type,
)
from typeconv.caching import recent

_BOUNDS = re.compile(
    r"#(?:stablehlo\.bounds|mhlo\.bounds)<(.*)>|#\w+hlo\.type_extensions<\s*bounds\s*=\s*\[(.*)\]\s*>",
    re.DOTALL,
)


@recent
def type_problem(type: Type) -> str | None:
    element = type.element
    if not _is_specified(element):
        return f"cannot work on elements of {element}"
    if isinstance(element, QuantizedType):
        if not all(element.storage_min <= x <= element.storage_max for x in element.zero_points):
            return f"needs zero points that can be stored, unlike those of {element}"
        numbers = element.expressed.format
        if not all(0 < numbers.decode(numbers.encode(x)) < inf for x in element.scales):
            return f"needs scales in the range of {element.expressed}, unlike those of {element}"
    if (bounds := _spelled_bounds(type)) is not None:
        pairs = zip(bounds, type.shape, strict=False)
        if len(bounds) != type.rank or not all(
            bound in ("?", "-1") or (bound.isdecimal() and size == DYNAMIC) for bound, size in pairs
        ):
            return f"needs a bound or ? for each dynamic size of {type}, and ? for each other"
    return None


def exceeds_bounds(type: Type, bounded: Type) -> bool:
    """Whether a static size of one type is past a bound of another."""
    pairs = zip(_spelled_bounds(bounded) or (), type.shape, strict=False)
    return any(bound.isdecimal() and size > int(bound) for bound, size in pairs)


def largest_shape(type: Type) -> list[int]:
    """The type's shape, with each bounded dynamic size replaced by its bound."""
    pairs = zip(_spelled_bounds(type) or ["?"] * type.rank, type.shape, strict=False)
    return [int(bound) if bound.isdecimal() else size for bound, size in pairs]


def _is_specified(element: Type) -> bool:
    if isinstance(element, QuantizedType):
        return element.storage.width in (2, 4, 8, 16, 32)
    if isinstance(element, IntegerType):
        return element is I1 or element.width in (2, 4, 8, 16, 32, 64)
    return not isinstance(element, ComplexType) or element.part in (F32, F64)


def _spelled_bounds(type: Type) -> list[str] | None:
    if (
        isinstance(type, TensorType)
        and type.encoding
        and (found := _BOUNDS.fullmatch(type.encoding.strip()))
    ):
        return re.findall(r"[^\s,]+", found[1] or found[2] or "")
    return None
