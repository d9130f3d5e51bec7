"""What each elementwise op does to one element. Importing this fills the table."""

from hlo_frontend.lowering.scalar import comparison, complex, conversion, integer, real
from hlo_frontend.lowering.scalar.table import compute, compute_op, scalar_rule

__all__ = [
    "comparison",
    "complex",
    "compute",
    "compute_op",
    "conversion",
    "integer",
    "real",
    "scalar_rule",
]
