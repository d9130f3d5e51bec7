"""The installed jaxlib, which reads binary forms and whose XLA is the oracle."""

from functools import cache


@cache
def jaxlib_release() -> str:
    """Read from the package's metadata, since importing jaxlib takes far longer."""
    from importlib.metadata import version  # slow to import, and few runs ask

    return version("jaxlib")
