"""Importing this registers every HLO op with the parser."""

from conversion.syntax.parser import DIALECT_ALIASES
from hlo_frontend.dialect import (
    calls,
    chlo,
    contraction,
    control,
    elementwise,
    fourier,
    indexing,
    movement,
    reduction,
)

__all__ = [
    "calls",
    "chlo",
    "contraction",
    "control",
    "elementwise",
    "fourier",
    "indexing",
    "movement",
    "reduction",
]

DIALECT_ALIASES["mhlo"] = "stablehlo"
