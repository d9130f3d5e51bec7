"""The `numpy` engine: the evaluator, behind the same signature as compiled code."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conversion.codegen.signature import signature_of
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.engines.preparation import runnable
from conversion.evaluator import Evaluator
from conversion.ir import ExecutionError
from conversion.runtime.arrays import Array, dtype_of
from conversion.runtime.routines import Routines
from conversion.syntax.parser import parse_module
from conversion.weights.binding import with_weights


class Reference:
    def __init__(self, module: Module, entry: str, routines: Routines) -> None:
        self._module, self._routines = runnable(with_weights(module)), routines
        function = self._module.symbols()[entry]
        assert isinstance(function, Func)
        self.signature = signature_of(function)
        self._own_dtypes = [dtype_of(type.element) for type in function.type.inputs]
        self._evaluator = Evaluator(self._module, function, routines)

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        arrays = self.signature.checked(arguments)
        try:
            results = self._evaluator(_viewed(arrays, self._own_dtypes))
        except ExecutionError as error:
            raise self.signature.with_shapes(error, arrays) from error.__cause__
        return tuple(_viewed(results, [spec.dtype for spec in self.signature.results]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_text, (str(self._module), self.signature.name, self._routines)


def _from_text(text: str, entry: str, routines: Routines) -> Reference:
    return Reference(parse_module(text), entry, routines)


def _viewed(arrays: Sequence[Array], dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    pairs = zip(arrays, dtypes, strict=True)
    return [x if x.dtype is dtype else x.view(dtype) for x, dtype in pairs]
