"""Every function that the conformance run covers, with the ways in which it is called."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

from hlo_frontend.conformance import numpy_calls, other_calls

TABLES = {
    "numpy": numpy_calls.NUMPY,
    "numpy.fft": numpy_calls.FFT,
    "numpy.linalg": numpy_calls.LINALG,
    "Array": numpy_calls.METHODS,
    "Array.at": numpy_calls.AT,
    "lax": other_calls.LAX,
    "lax.linalg": other_calls.LAX_LINALG,
    "nn": other_calls.NN,
    "random": other_calls.RANDOM,
    "scipy.special": other_calls.SPECIAL,
    "scipy.linalg": other_calls.SCIPY_LINALG,
    "scipy.signal": other_calls.SIGNAL,
}

EXCUSED = {name: why for why, names in numpy_calls.EXCUSED.items() for name in names.split()}


class Entry(NamedTuple):
    function: Any
    calls: list[Callable[..., Any]]


def _method(name: str, array: Any, *args: Any, **options: Any) -> Any:
    member = getattr(array, name)
    return member(*args, **options) if callable(member) else member


def _update(name: str, array: Any, index: Any, *args: Any, **options: Any) -> Any:
    return getattr(array.at[index], name)(*args, **options)


def _function(group: str, name: str) -> Any:
    if group.startswith("Array"):
        return partial(_method if group == "Array" else _update, name)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return getattr(import_module(f"jax.{group}"), name, None)


@cache
def catalogue() -> dict[str, Entry]:
    """The entries, by names such as `numpy.fft.rfft`, that the installed JAX has."""
    entries: dict[str, Entry] = {}
    for group, rows in TABLES.items():
        named = [(name, call) for names, call in rows for name in names.split()]
        for name, call in sorted(named, key=lambda pair: pair[0]):
            if (function := _function(group, name)) is not None:
                entries.setdefault(f"{group}.{name}", Entry(function, [])).calls.append(call)
    return entries
