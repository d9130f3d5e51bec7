"""A compiled program as its user calls it: on pytrees, and inside `jax.jit` too."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conversion.diagnostics.posix import require_posix
from conversion.ir import ExecutionError

if TYPE_CHECKING:
    from conversion.engines.program import Executable
    from hlo_frontend.importers.calling import Convention


class Compiled:
    """A function of arrays. Several threads may call it at once. Without callbacks, it pickles."""

    def __init__(
        self,
        executable: Executable,
        convention: Convention | None = None,
        *,
        has_effects: bool = False,
    ) -> None:
        self._executable, self._has_effects = executable, has_effects
        self._convention = convention

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (convention := self._convention) is not None:
            results = self._run(convention.flatten(args, kwargs))
            return convention.unflatten(results, convention.refs(args, kwargs))
        if kwargs:
            raise ExecutionError("a program that came from a module takes no keyword arguments")
        return self._run(args)

    def _run(self, arguments: Sequence[Any]) -> tuple[Any, ...]:
        try:
            return self._executable(*arguments)
        except ExecutionError:  # NumPy refuses a tracer, so other calls need not look for one
            jax = sys.modules.get("jax")
            if jax is None or not any(isinstance(x, jax.core.Tracer) for x in arguments):
                raise
        from hlo_frontend.staging import call_when_run

        return call_when_run(self._executable, arguments, has_effects=self._has_effects)


def load_program(path: str | os.PathLike[str]) -> Compiled:
    """A shared library that `compile` wrote, as a function of arrays that gives a tuple.

    It needs neither jax nor llvmlite. A library is machine code: load only one that you trust.
    """
    require_posix("loading a library")
    from conversion.runtime.loader import load_library  # it imports NumPy

    return Compiled(load_library(Path(path)))
