"""Importing this registers every HLO op with the parser."""

from conversion.syntax.parser import DIALECT_ALIASES, OP_ALIASES
from hlo_frontend.dialect import (  # noqa: F401
    algebra,
    calls,
    chlo,
    contraction,
    control,
    convolution,
    distributed,
    elementwise,
    fourier,
    indexing,
    legacy,
    movement,
    random,
    reduction,
    shapes,
    sharding,
    windows,
)

DIALECT_ALIASES["mhlo"] = "stablehlo"
OP_ALIASES |= {
    f"mhlo.{name}": f"chlo.{name}"
    for name in (
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atanh",
        "cosh",
        "erf",
        "mulhi",
        "ragged_dot",
        "scan",
        "sinh",
    )
}
