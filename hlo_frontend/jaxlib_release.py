"""The installed jaxlib, which reads binary forms and whose XLA is the oracle."""

from functools import cache


@cache
def jaxlib_release() -> str:
    """The version of jaxlib, from its metadata, since importing it takes far longer."""
    from importlib.metadata import version  # slow to import, and few runs ask

    return version("jaxlib")
