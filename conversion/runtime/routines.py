"""Routines outside the program, which `linalg_ext.call` names."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

from conversion.diagnostics.errors import ExecutionError, Place
from conversion.registries import register
from conversion.runtime.arrays import Array

Routine = Callable[[Sequence[Array], Sequence[Array], Mapping[str, str]], None]
"""Gets the inputs, the outputs to fill, and the call's options. It must keep none of the arrays."""

Routines = Mapping[str, Routine]
BoundRoutine = Callable[[Sequence[Array], Sequence[Array]], None]
Function = TypeVar("Function", bound=Routine)

ROUTINES: dict[str, Routine] = {}
_OWN_FAMILIES = "factorizations", "fourier", "iterations", "lapack"
"""Modules beside this one, which are slow to import. A routine's name begins with its family."""


def routine(*names: str) -> Callable[[Function], Function]:
    """Binds a function, for both engines, to the `linalg_ext.call` ops of these names."""

    def add(function: Function) -> Function:
        for name in names:
            register(ROUTINES, name, function)
        return function

    return add


def bind(
    name: str, options: Mapping[str, str], location: Place | None, own: Routines
) -> BoundRoutine:
    """Finds a routine by name, and binds its options.

    A program's `own` routines take precedence over registered ones.
    """
    if name not in ROUTINES and (family := name.partition(".")[0]) in _OWN_FAMILIES:
        import_module(f"{__package__}.{family}")
    function = own.get(name) or ROUTINES.get(name)
    if function is None:
        raise ExecutionError(f"no routine is bound to the name '{name}'", location)
    return lambda inputs, outputs: function(inputs, outputs, options)
