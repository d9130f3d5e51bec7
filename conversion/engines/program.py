"""A function of a module, ready to be called with arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.interfaces.traits import Derived
from conversion.ir import Error, ExecutionError
from conversion.rewrite.signatures import original_signature
from conversion.runtime.arrays import Array, dtype_of
from typeconv import MemRefType, Type, compatible_shapes

ENGINES = "native", "numpy"

Executable = Callable[[Sequence[Array]], Sequence[Array]]
"""Takes and gives row-major arrays of the function's own types. A scalar is an array of rank 0."""


class Program:
    """Checks its arguments, runs the function, and gives a tuple of new arrays."""

    def __init__(self, module: Module, function: Func, engine: str = "native") -> None:
        if engine not in ENGINES:
            raise Error(f"there is no engine '{engine}'; choose {' or '.join(ENGINES)}")
        self.signature = original_signature(function)
        self._name = function.symbol
        self._own_dtypes = [dtype_of(type.element) for type in function.type.inputs]
        self._result_dtypes = [dtype_of(type.element) for type in self.signature.results]
        self._executable = _build(module, function, engine)

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        arrays = self.checked(arguments)
        try:
            results = self._executable(_viewed(arrays, self._own_dtypes))
        except ExecutionError as error:
            if not all(type.is_static for type in self.signature.inputs):
                note = f"the arguments have shapes {', '.join(str(x.shape) for x in arrays)}"
                last = error.diagnostics.pop()
                error.diagnostics.append(last._replace(notes=(*last.notes, note)))
            raise
        return tuple(_viewed(results, self._result_dtypes))

    def checked(self, arguments: Sequence[Any]) -> list[Array]:
        """The arguments as row-major arrays of the signature's types."""
        types = self.signature.inputs
        if len(arguments) != len(types):
            raise ExecutionError(
                f"@{self._name} takes {len(types)} arguments, but got {len(arguments)}"
            )
        return list(map(checked_argument, range(len(types)), arguments, types))


def _viewed(arrays: Sequence[Array], dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    return [
        x if x.dtype is dtype else x.view(dtype) for x, dtype in zip(arrays, dtypes, strict=True)
    ]


def _build(module: Module, function: Func, engine: str) -> Executable:
    if any(isinstance(op, Derived) for op in module.skim()):
        from conversion.engines.preparation import without_derived_ops

        module = without_derived_ops(module)
        [function] = (x for x in module.body if isinstance(x, Func) and x.symbol == function.symbol)
    if engine == "numpy":
        from conversion.evaluator import Evaluator

        return Evaluator(module, function)
    from conversion.codegen.function import NativeFunction

    return NativeFunction(module, function)


def checked_argument(position: int, argument: Any, type: Type) -> Array:
    dtype = dtype_of(type.element)
    is_exact = argument.__class__ is np.ndarray and argument.dtype is dtype
    if is_exact and argument.shape == type.shape and argument.flags.carray:
        return argument  # type: ignore[no-any-return]
    try:
        array = (
            _from_python(argument, dtype) if isinstance(argument, _PYTHON) else np.asarray(argument)
        )
    except (OverflowError, TypeError, ValueError) as error:
        raise ExecutionError(f"argument {position} is not a {type}: {error}") from None
    if array.dtype != dtype and array.dtype == f"V{dtype.itemsize}":
        array = array.view(dtype)  # an `.npy` file holds bfloat16 and its kin as raw bytes
    if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
        raise ExecutionError(
            f"argument {position} has dtype {array.dtype}, but must have {dtype}, as {type}"
        )
    if array.shape != type.shape and not compatible_shapes(array.shape, type.shape):
        raise ExecutionError(
            f"argument {position} has shape {array.shape}, which does not fit {type}"
        )
    if array.flags.c_contiguous and array.flags.aligned and array.dtype == dtype:
        return array
    if isinstance(type, MemRefType):
        raise ExecutionError(
            f"argument {position} may be written, so it must be contiguous and row-major"
        )
    return np.array(array, dtype, order="C")


_PYTHON = bool, int, float, complex, list, tuple


def _from_python(argument: Any, dtype: np.dtype[Any]) -> Array:
    """Python's numbers have no width, so they take the argument's if they are of its kind."""
    plain = np.asarray(argument)
    if isinstance(argument, np.generic) or (plain.dtype.kind == "f" and "int" in dtype.name):
        return plain
    return plain if dtype.kind == "b" else np.asarray(argument, dtype)
