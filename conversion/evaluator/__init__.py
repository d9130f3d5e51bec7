"""The `numpy` engine: a small reference that fails on whatever MLIR leaves undefined."""

from conversion.evaluator import (
    containers,
    control,
    extended,
    handwritten,
    scalars,
    structured,
)
from conversion.evaluator.machine import Evaluator

__all__ = ["Evaluator", "containers", "control", "extended", "handwritten", "scalars", "structured"]
