"""For use in test suites."""

import inspect
from collections.abc import Iterable, Sequence
from typing import Any

from hlo_frontend.checking.check import check, judge
from hlo_frontend.checking.variants import variant
from hlo_frontend.importers.plain_functions import of_arrays

__all__ = ["assert_matches_jax"]

_OPTIONS = {
    name
    for function in (check, judge)
    for name, parameter in inspect.signature(function).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def assert_matches_jax(source: Any, *args: Any, also: Iterable[str] = (), **options: Any) -> None:
    """Fails unless the lowered program agrees with JAX. It takes what `check` takes.

    For a function, `also` adds runs under some of "lower", "vmap", "grad" and "symbolic".
    """
    __tracebackhide__ = True
    names = [also] if isinstance(also, str) else also
    kwargs = {key: options.pop(key) for key in list(options) if key not in _OPTIONS}
    runs: dict[str, tuple[Any, Sequence[Any], dict[str, Any]]] = {"": (source, args, kwargs)}
    for name in names:
        runs[f"under {name}: "] = *variant(name)(*of_arrays(source, args, kwargs)), {}
    for label, (program, arguments, keywords) in runs.items():
        report = check(program, *arguments, **keywords, **options)
        if not report.ok:
            raise AssertionError(f"{label}{report}")
