"""The builder that rules and passes get."""

from conversion.emit.loops import LoopBuilder
from conversion.emit.scalar import Scalar


class Builder(LoopBuilder):
    """Makes ops. Its methods come from `base`, `scalar`, `tensors`, `structured` and `loops`."""


def builder_of(x: Scalar) -> Builder:
    """The builder that made a Scalar, for a function that needs a loop or a branch."""
    assert isinstance(x.builder, Builder)
    return x.builder
