"""A function of a module, ready to be called with arrays."""

from collections.abc import Sequence
from typing import Any, Protocol

from conversion.codegen.options import Options
from conversion.diagnostics.posix import require_posix
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.engines.outside import OUTSIDE_ENGINES, outside_executable
from conversion.engines.tools import OWN_ENGINES
from conversion.ir import Error
from conversion.rewrite.signatures import original_signature
from conversion.runtime.arrays import Array
from conversion.runtime.routines import Routines
from conversion.runtime.signature import ArraySpec, Signature
from conversion.weights.record import callers_inputs
from typeconv import FunctionType, Type


class Executable(Protocol):
    """Checks its arguments, runs a function, and gives a tuple of arrays."""

    signature: Signature

    def __call__(self, *arguments: Any) -> tuple[Array, ...]: ...


class Program:
    def __init__(
        self,
        module: Module,
        function: Func,
        engine: str = "native",
        *,
        donate: bool = False,
        routines: Routines | None = None,
    ) -> None:
        """Compiles `function` for an engine.

        Tensor arguments are never written, unless `donate`.
        """
        self.signature = FunctionType(
            tuple(callers_inputs(function)), original_signature(function).results
        )
        self._executable = build(module, function, engine, donate=donate, routines=routines)

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        return self._executable(*arguments)

    def checked(self, arguments: Sequence[Any]) -> list[Array]:
        """The arguments as row-major arrays of the signature's types."""
        return self._executable.signature.checked(arguments)


def check_engine(name: str) -> None:
    if name not in (names := (*OWN_ENGINES, *OUTSIDE_ENGINES)):
        raise Error(f"there is no engine '{name}'; choose one of {', '.join(names)}")


def build(
    module: Module,
    function: Func,
    engine: str,
    *,
    donate: bool = False,
    routines: Routines | None = None,
) -> Executable:
    """Compiles a function for the named engine.

    For an outside engine, the module must be legal for that engine's target.
    """
    check_engine(engine)
    if engine in OUTSIDE_ENGINES:
        return outside_executable(engine, module, function)
    if engine == "numpy":  # each engine is slow to import
        from conversion.engines.reference import Reference

        return Reference(module, function.symbol, routines or {})
    require_posix("the native engine")
    from conversion.engines.native import native_executable

    return native_executable(module, Options(function.symbol, donate), routines)


def checked_argument(position: int, argument: Any, type: Type) -> Array:
    return ArraySpec.of(type).checked(position, argument)
