"""Element types as NumPy's."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conversion.diagnostics.errors import ExecutionError
from typeconv import I1, ComplexType, FloatType, IntegerType, QuantizedType, Type
from typeconv.caching import recent

Array = NDArray[Any]


@recent
def dtype_of(element: Type) -> np.dtype[Any]:
    """The dtype that JAX uses for an element type. A signless integer is signed."""
    if isinstance(element, QuantizedType):
        return dtype_of(element.storage)
    try:
        return dtype_named(_dtype_name(element))
    except AttributeError:
        raise ExecutionError(f"the engines have no arrays of {element}") from None


@recent
def dtype_named(name: str) -> np.dtype[Any]:
    home = np if hasattr(np, name) else import_module("ml_dtypes")  # which is slow to import
    dtype: np.dtype[Any] = np.dtype(getattr(home, name))
    return dtype


def _dtype_name(element: Type) -> str:
    if isinstance(element, IntegerType):
        return "bool" if element is I1 else f"{'u' * element.is_unsigned}int{element.width}"
    if isinstance(element, ComplexType):
        return f"complex{element.width}" if element.width >= 64 else "unknown"
    if isinstance(element, FloatType):
        variant = element.name.partition("E")[2].lower()
        return f"{'b' * (element.name == 'bf16')}float{element.width}{variant and '_e'}{variant}"
    return "unknown"
