"""For use in test suites."""

from typing import Any

from hlo_frontend.checking.check import check

__all__ = ["assert_matches_jax"]


def assert_matches_jax(source: Any, *args: Any, **options: Any) -> None:
    """Fails unless the lowered program agrees with JAX. It takes what `check` takes."""
    __tracebackhide__ = True
    report = check(source, *args, **options)
    if not report.ok:
        raise AssertionError(str(report))
