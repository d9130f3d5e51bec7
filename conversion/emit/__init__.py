"""What lowerings are written with: the builder, `Scalar`, `Dim`, generics and loops."""

from conversion.emit.builder import Builder, builder_of
from conversion.emit.scalar import Dim, Scalar, clamp, equal, maximum, minimum, where

__all__ = [
    "Builder",
    "Dim",
    "Scalar",
    "builder_of",
    "clamp",
    "equal",
    "maximum",
    "minimum",
    "where",
]
