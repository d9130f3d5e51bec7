"""Passes by name, and the manager that runs them."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from conversion.dialects.builtin import Module
from conversion.dialects.linalg_named import generalize_edited
from conversion.ir import Error, verify
from conversion.on_demand import ALL_PASSES
from conversion.registries import register

PassFunction = TypeVar("PassFunction", bound=Callable[..., None])

PASSES: dict[str, Callable[..., None]] = {}
"""A pass is a function that changes a module in place. Its keyword arguments are its options."""


def register_pass(name: str) -> Callable[[PassFunction], PassFunction]:
    def add(function: PassFunction) -> PassFunction:
        register(PASSES, name, function)
        return function

    return add


def find_pass(name: str) -> Callable[..., None]:
    if name not in PASSES:
        ALL_PASSES.load()  # most runs need only what is loaded already
    if name not in PASSES:
        from difflib import get_close_matches

        notes = [f"did you mean '{close}'?" for close in get_close_matches(name, PASSES, 1)]
        raise Error(f"there is no pass named '{name}'", notes=notes)
    return PASSES[name]


class Step(NamedTuple):
    name: str
    options: Mapping[str, Any] = {}


class PassManager:
    """Runs passes in order, and verifies the result: after each pass, if `verify_each`."""

    def __init__(self, steps: Iterable[Step | str], *, verify_each: bool = False) -> None:
        self.steps = [Step(step) if isinstance(step, str) else step for step in steps]
        self.verify_each = verify_each
        self._functions = [find_pass(step.name) for step in self.steps]

    def run(
        self, module: Module, after_each: Callable[[Step, Module, float], None] | None = None
    ) -> None:
        """Runs the passes. `after_each` gets the step, the module and the seconds that it took."""
        with paused_collector():
            may_be_edited = True
            for step, function in zip(self.steps, self._functions, strict=True):
                if may_be_edited:
                    generalize_edited(module)
                may_be_edited = after_each is not None or not _is_ours(function)
                start = perf_counter()
                function(module, **step.options)
                seconds = perf_counter() - start
                if self.verify_each:
                    verify(module)
                if after_each is not None:
                    after_each(step, module, seconds)
            if not self.verify_each:
                verify(module)


def _is_ours(function: Callable[..., None]) -> bool:
    return getattr(function, "__module__", "").startswith(("conversion.", "hlo_frontend."))


@contextmanager
def paused_collector() -> Iterator[None]:
    """Turns the garbage collector off.

    The IR is one big cycle, which it would scan again and again in vain.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
