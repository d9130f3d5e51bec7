"""Lowers StableHLO and MHLO to linalg MLIR, runs it, and compares it with JAX."""

from importlib import import_module
from typing import Any

from conversion.ir import Error
from hlo_frontend.api import check, explain, export, load, opt, parse
from hlo_frontend.compiled import load_program
from hlo_frontend.lowered import Lowered
from hlo_frontend.lowering.custom_calls import custom_call
from hlo_frontend.pipeline import lower
from hlo_frontend.version import __version__ as __version__

__all__ = [
    "Error",
    "Lowered",
    "check",
    "custom_call",
    "explain",
    "export",
    "load",
    "load_program",
    "lower",
    "opt",
    "parse",
]


def __getattr__(name: str) -> Any:
    """Imports `batch`, `extend` and `testing` on first use, since lowering needs none of them."""
    if name in ("batch", "extend", "testing"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
