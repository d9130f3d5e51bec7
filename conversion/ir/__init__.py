"""The in-memory IR: values, ops, regions, attributes, locations, and the verifier."""

from conversion.diagnostics.errors import (
    ConversionError,
    Diagnostic,
    Error,
    ExecutionError,
    ParseError,
    VerificationError,
)
from conversion.diagnostics.location import Location
from conversion.ir.affine import AffineExpr, AffineMap
from conversion.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DictAttr,
    Number,
    OpaqueAttr,
    ScalarAttr,
    SymbolRef,
)
from conversion.ir.core import Operation, Region, Value
from conversion.ir.declarations import attribute, operand, operands, region, regions, segments
from conversion.ir.verifier import verify

__all__ = [
    "UNIT",
    "AffineExpr",
    "AffineMap",
    "Attribute",
    "ConversionError",
    "DenseArray",
    "DenseElements",
    "Diagnostic",
    "DictAttr",
    "Error",
    "ExecutionError",
    "Location",
    "Number",
    "OpaqueAttr",
    "Operation",
    "ParseError",
    "Region",
    "ScalarAttr",
    "SymbolRef",
    "Value",
    "VerificationError",
    "attribute",
    "operand",
    "operands",
    "region",
    "regions",
    "segments",
    "verify",
]
