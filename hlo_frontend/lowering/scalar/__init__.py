"""What each elementwise op does to one element. Importing this fills the table."""

from hlo_frontend.lowering.scalar import (  # noqa: F401
    analytic,
    comparison,
    complex,
    conversion,
    elementary,
    integer,
    real,
    special,
)
from hlo_frontend.lowering.scalar.table import compute, compute_op, scalar_rule

__all__ = ["compute", "compute_op", "scalar_rule"]
