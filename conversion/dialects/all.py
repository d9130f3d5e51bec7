"""Importing this registers every dialect of the framework with the parser."""

from conversion.dialects import (
    affine,
    arith,
    builtin,
    cf,
    complex,
    func,
    linalg,
    linalg_ext,
    linalg_named,
    math,
    memref,
    quant,
    scf,
    tensor,
    vector,
)

__all__ = [
    "affine",
    "arith",
    "builtin",
    "cf",
    "complex",
    "func",
    "linalg",
    "linalg_ext",
    "linalg_named",
    "math",
    "memref",
    "quant",
    "scf",
    "tensor",
    "vector",
]
