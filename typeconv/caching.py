"""The one bound on caches that outlive a module, so that a long-lived process does not grow."""

from functools import lru_cache
from typing import Generic, TypeVar

Key = TypeVar("Key")
Held = TypeVar("Held")

CAPACITY = 256
"""The size of each cache: more distinct types, maps or bodies than one layer of a model has."""

recent = lru_cache(maxsize=CAPACITY)
"""Makes a function remember its latest results."""


class Recent(dict[Key, Held], Generic[Key, Held]):
    """A dictionary that forgets everything when it is full."""

    def __setitem__(self, key: Key, value: Held) -> None:
        if len(self) >= CAPACITY:
            self.clear()
        super().__setitem__(key, value)
