"""The kinds of attribute that HLO adds to the framework's."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, TypeVar

from conversion.ir import Attribute, DenseElements, DictAttr, OpaqueAttr
from conversion.ir.attribute_kinds import INT, INT_LIST, Keyword, Kind, ListOf
from typeconv import I64
from typeconv.caching import recent

T = TypeVar("T", bound=tuple[Any, ...])

_FIELD = re.compile(r"\s*(\w+)\s*=\s*(?:\[(\s*|\s*-?\d+\s*(?:,\s*-?\d+\s*)*)\]|(-?\d+))\s*(?:,|$)")


def enum(name: str, words: str, dialect: str = "stablehlo") -> Keyword:
    return Keyword(f"#{dialect}", words, tag=name)


PRECISIONS = ListOf(enum("precision", "DEFAULT HIGH HIGHEST PACKED_NIBBLE"))


class _Pairs(Kind[tuple[tuple[int, ...], ...]]):
    description = "pairs of integers"
    is_floatless = True

    def decode(self, attribute: Attribute) -> tuple[tuple[int, ...], ...]:
        if isinstance(attribute, tuple):
            pairs = tuple(map(INT_LIST.decode, attribute))
        elif isinstance(attribute, DenseElements) and attribute.type.shape[1:] == (2,):
            flat = INT_LIST.decode(attribute)
            pairs = tuple(zip(flat[::2], flat[1::2], strict=True))
        else:
            raise self.mismatch()
        if any(len(pair) != 2 for pair in pairs):
            raise self.mismatch()
        return pairs

    def encode(self, value: tuple[tuple[int, ...], ...]) -> Attribute:
        return DenseElements.of((x for pair in value for x in pair), I64, (len(value), 2))


PAIRS = _Pairs()


class Struct(Kind[T]):
    """`#name<key = [1, 2], other = 3>` as a named tuple. Before 2022 it was a dictionary."""

    is_floatless = True

    def __init__(self, name: str, make: Callable[..., T], keys: str) -> None:
        """`keys` are the fields' names in the text, in order. A missing field has its default."""
        self.name, self.make, self.keys = name, make, keys.split()
        self.description = f"{name}<...> with some of {', '.join(self.keys)}"

    def decode(self, attribute: Attribute) -> T:
        entries: dict[str, Any] | None = None
        defaults = dict(zip(self.keys, self.make(), strict=True))
        if isinstance(attribute, OpaqueAttr):
            entries = _read_fields(attribute.body or "")
        elif isinstance(attribute, DictAttr):
            entries = {
                key: (INT if isinstance(defaults.get(key), int) else INT_LIST).decode(entry)
                for key, entry in attribute.entries
            }
        if entries is None or any(type(x) is not type(defaults.get(k)) for k, x in entries.items()):
            raise self.mismatch()
        return self.make(*(defaults | entries).values())

    def encode(self, value: T) -> Attribute:
        pairs = zip(self.keys, value, strict=True)
        shown = (f"{k} = {x if isinstance(x, int) else list(x)}" for k, x in pairs if x != ())
        return OpaqueAttr(self.name, ", ".join(shown))


@recent
def _read_fields(body: str) -> dict[str, Any] | None:
    fields = _FIELD.findall(body)
    if _FIELD.sub("", body).strip() or len({key for key, *_ in fields}) < len(fields):
        return None
    return {
        key: int(number) if number else tuple(map(int, re.findall(r"-?\d+", listed)))
        for key, listed, number in fields
    }
