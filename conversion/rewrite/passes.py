"""Passes by name, and the manager that runs them."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from conversion.dialects.builtin import Module
from conversion.ir import Error, verify

PassFunction = TypeVar("PassFunction", bound=Callable[..., None])

PASSES: dict[str, Callable[..., None]] = {}
"""A pass is a function that changes a module in place. Its keyword arguments are its options."""


def register_pass(name: str) -> Callable[[PassFunction], PassFunction]:
    def register(function: PassFunction) -> PassFunction:
        PASSES[name] = function
        return function

    return register


class Step(NamedTuple):
    name: str
    options: Mapping[str, Any] = {}


class PassManager:
    """Runs passes in order, and verifies the result: after each pass, if `verify_each`."""

    def __init__(self, steps: Iterable[Step | str], *, verify_each: bool = False) -> None:
        self.steps = [Step(step) if isinstance(step, str) else step for step in steps]
        self.verify_each = verify_each
        if unknown := [step.name for step in self.steps if step.name not in PASSES]:
            raise Error(f"there is no pass named '{unknown[0]}'")

    def run(self, module: Module, after_each: Callable[[Step], None] | None = None) -> None:
        with paused_collector():
            for step in self.steps:
                PASSES[step.name](module, **step.options)
                if self.verify_each:
                    verify(module)
                if after_each is not None:
                    after_each(step)
            if not self.verify_each:
                verify(module)


@contextmanager
def paused_collector() -> Iterator[None]:
    """IR is one big cycle that the garbage collector would scan again and again, in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
