"""The installed jaxlib, whose XLA decides the values that no specification does."""


def jaxlib_release() -> tuple[int, ...]:
    from jaxlib.version import __version_info__  # most lowerings start faster without jaxlib

    return tuple(__version_info__)
