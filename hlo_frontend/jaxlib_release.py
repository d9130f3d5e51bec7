"""The installed jaxlib, whose XLA decides the values that no specification does."""

import re
from functools import cache


@cache
def jaxlib_release() -> tuple[int, ...]:
    """Read from the package's metadata, since lowering does not import jaxlib."""
    from importlib.metadata import version  # slow to import, and most lowerings never ask

    return tuple(map(int, re.findall(r"\d+", version("jaxlib"))[:3]))
