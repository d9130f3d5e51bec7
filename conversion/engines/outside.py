"""Engines that are other people's compilers. Each gets the text of a module for its target."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import numpy as np

from conversion.codegen.signature import signature_of
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func, rename_functions
from conversion.engines.tools import OWN_ENGINES, Compiler, EngineFailure, Run
from conversion.ir import Error
from conversion.registries import register
from conversion.rewrite.passes import PassManager
from conversion.runtime.arrays import Array
from conversion.runtime.signature import ArraySpec, Signature
from conversion.targets import check_target, steps_to
from conversion.weights.binding import with_weights
from typeconv import compatible_shapes

Function = TypeVar("Function", bound=Compiler)


class OutsideEngine(NamedTuple):
    target: str
    compile: Compiler


def _in_a_child(tool: str, text: str) -> Run:
    """For a compiler whose module is beside this one."""
    from conversion.engines.isolation import Isolated

    return Isolated(tool, import_module(f"{__package__}.{tool}").compile, text)


TOOLS = {
    "mlir": OutsideEngine("upstream", partial(_in_a_child, "mlir")),
    "iree": OutsideEngine("iree", partial(_in_a_child, "iree")),
}
OUTSIDE_ENGINES = dict(TOOLS)


def engine(name: str, *, target: str = "upstream") -> Callable[[Function], Function]:
    """Makes `function(text)` the compiler of an engine. It gives a function that runs `@main`.

    That takes NumPy arrays, and gives a sequence of them. `text` is a module for the `target`.
    """
    if name in OWN_ENGINES:
        raise Error(f"the engine '{name}' cannot be replaced")
    check_target(target)

    def add(function: Function) -> Function:
        register(OUTSIDE_ENGINES, name, OutsideEngine(target, function), function)
        return function

    return add


def target_for(name: str, target: str) -> str:
    """What to lower to for an engine. Our own run every target."""
    return OUTSIDE_ENGINES[name].target if name in OUTSIDE_ENGINES else target


def legalized_for(name: str, module: Module, target: str) -> Module:
    """A module that was lowered to `target`, as the engine takes it."""
    if (wanted := target_for(name, target)) in (target, "linalg-ext"):
        return module
    module = with_weights(module).clone()
    PassManager(steps_to(wanted)).run(module)
    return module


def text_for_engine(module: Module, function: Func) -> str:
    """With its weights inside, and with the function as `@main`."""
    module = with_weights(module)
    if function.symbol == "main":
        return str(module)
    rename_functions(module := module.clone(), {"main": function.symbol, function.symbol: "main"})
    return str(module)


def outside_executable(name: str, module: Module, function: Func) -> "OutsideExecutable":
    bound = with_weights(module)
    entry = bound.symbols()[function.symbol]
    assert isinstance(entry, Func)
    return OutsideExecutable(name, text_for_engine(bound, entry), signature_of(entry))


class OutsideExecutable:
    def __init__(self, name: str, text: str, signature: Signature) -> None:
        self.signature, self._name, self._text = signature, name, text
        self._run = self._guarded("compile", OUTSIDE_ENGINES[name].compile, text)

    def __call__(self, *arguments: Any) -> tuple[Array, ...]:
        arrays, specs = self.signature.checked(arguments), self.signature.results
        results = self._guarded("run", self._run, *arrays)
        if not isinstance(results, Sequence) or len(results) != len(specs):
            raise EngineFailure(f"the {self._name} engine must give a list of {len(specs)} arrays")
        return tuple(map(self._checked, range(len(specs)), results, specs))

    def __reduce__(self) -> tuple[Any, ...]:
        return OutsideExecutable, (self._name, self._text, self.signature)

    def _guarded(self, verb: str, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return function(*args)
        except Error:
            raise
        except Exception as error:  # whatever the user's engine raises
            first, *rest = f"{type(error).__name__}: {error}".splitlines()
            message = f"the {self._name} engine cannot {verb} the program: {first}"
            raise EngineFailure(message, notes=rest[:5]) from error

    def _checked(self, position: int, result: Any, spec: ArraySpec) -> Array:
        """The text has no unsigned types, so an engine may give a signed integer for one."""
        array = np.array(result, order="C")
        if array.dtype.name.removeprefix("u") == spec.dtype_name.removeprefix("u"):
            array = array.view(spec.dtype)
        if array.dtype != spec.dtype or not compatible_shapes(array.shape, spec.shape):
            given = f"{array.dtype}{list(array.shape)}"
            raise EngineFailure(
                f"the {self._name} engine gives {given} for result {position}, a {spec.type}"
            )
        return array
