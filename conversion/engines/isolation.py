"""Keeps an outside compiler and its code in a child process, so that a crash costs one call."""

import os
import weakref
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import Any

from conversion.child import Child, ChildFailure
from conversion.engines.tools import Compiler, EngineFailure, Run
from conversion.ir import Error
from conversion.runtime.arrays import Array

_TIMEOUT, _DEFAULT_SECONDS = "HLO_FRONTEND_ENGINE_TIMEOUT", 600

_numbers = count()
_loaded: dict[int, Run] = {}  # in the child


def time_limit() -> float:
    """For one compilation, or one run."""
    try:
        if (seconds := float(os.environ.get(_TIMEOUT, _DEFAULT_SECONDS))) > 0:
            return seconds
    except ValueError:
        pass
    raise Error(f"{_TIMEOUT} must be a positive number of seconds")


@cache
def _child_for(name: str, prepare: Callable[[], None] | None) -> tuple[Child, list[int]]:
    """And the programs in it that are no longer needed."""
    return Child(prepare), []


class Isolated:
    """`compile` and `prepare` are pickled. After a crash, the next call compiles again."""

    def __init__(
        self, name: str, compile: Compiler, text: str, prepare: Callable[[], None] | None = None
    ) -> None:
        self._name, self._compile, self._text = name, compile, text
        self._number = next(_numbers)
        self._child, self._dropped = _child_for(name, prepare)
        weakref.finalize(self, self._dropped.append, self._number)
        self._load()

    def __call__(self, *arrays: Array) -> Sequence[Any]:
        while (results := self._call("running", _run, self._number, arrays)) is None:
            self._load()
        return list(results)

    def _load(self) -> None:
        dropped = [self._dropped.pop() for _ in list(self._dropped) if self._dropped]
        self._call("compiling", _load, self._number, self._compile, self._text, dropped)

    def _call(self, doing: str, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return self._child.call(function, *args, timeout=time_limit())
        except ChildFailure as failure:
            message, _, notes = failure.diagnostics[0]
            raise EngineFailure(
                f"while {doing}, the {self._name} engine {message}", notes=notes
            ) from None


def _load(number: int, compile: Compiler, text: str, dropped: Sequence[int]) -> None:
    for old in dropped:
        _loaded.pop(old, None)
    _loaded[number] = compile(text)


def _run(number: int, arrays: Sequence[Array]) -> list[Any] | None:
    return list(_loaded[number](*arrays)) if number in _loaded else None
