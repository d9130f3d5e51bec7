"""Routines outside the program: Fourier transforms, and what `linalg_ext.call` names."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import TypeVar

import numpy as np

from conversion.dialects.linalg_ext import Fft, LibraryCall
from conversion.ir import Attribute, ExecutionError
from conversion.registries import register
from conversion.runtime.arrays import Array

Routine = Callable[[Sequence[Array], Sequence[Array], Mapping[str, Attribute]], None]
"""Gets the inputs, the outputs to fill, and the call's options. It must keep none of the arrays."""

BoundRoutine = Callable[[Sequence[Array], Sequence[Array]], None]
Function = TypeVar("Function", bound=Routine)

ROUTINES: dict[str, Routine] = {}


def routine(*names: str) -> Callable[[Function], Function]:
    """Binds a function, for both engines, to the `linalg_ext.call` ops of these names."""

    def add(function: Function) -> Function:
        for name in names:
            register(ROUTINES, name, function)
        return function

    return add


def bind(op: Fft | LibraryCall) -> BoundRoutine:
    if isinstance(op, Fft):
        return partial(_transform, op.kind, op.lengths)
    if op.routine.startswith("lapack."):
        import_module("conversion.runtime.lapack")
    if op.routine not in ROUTINES:
        raise ExecutionError(f"no routine is bound to the name '{op.routine}'", op.location)
    function, options = ROUTINES[op.routine], op.options.as_dict()
    return lambda inputs, outputs: function(inputs, outputs, options)


def _transform(
    kind: str, lengths: Sequence[int], inputs: Sequence[Array], outputs: Sequence[Array]
) -> None:
    import scipy.fft

    [source], [result] = inputs, outputs
    if source.size and result.size:
        np.copyto(result, getattr(scipy.fft, f"{kind.lower()}n")(source, lengths))
