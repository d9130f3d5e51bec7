"""For use in test suites."""

from collections.abc import Iterable
from typing import Any

from hlo_frontend.checking.check import check
from hlo_frontend.checking.variants import variant

__all__ = ["assert_matches_jax"]


def assert_matches_jax(source: Any, *args: Any, also: Iterable[str] = (), **options: Any) -> None:
    """Fails unless the lowered program agrees with JAX. It takes what `check` takes.

    For a function, `also` adds runs under some of "lower", "vmap", "grad" and "symbolic".
    """
    __tracebackhide__ = True
    names = [also] if isinstance(also, str) else also
    runs = {"": (source, args)} | {f"under {x}: ": variant(x)(source, args) for x in names}
    for label, (program, arguments) in runs.items():
        report = check(program, *arguments, **options)
        if not report.ok:
            raise AssertionError(f"{label}{report}")
