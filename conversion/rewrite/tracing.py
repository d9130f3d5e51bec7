"""Tells a listener which rules were tried, and why those that refused did."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from conversion.ir import Location


class Attempt(NamedTuple):
    rule: str
    op: str
    location: Location | None
    refusal: str | None = None

    def __str__(self) -> str:
        place = f"{self.location.position}: " if self.location else ""
        outcome = "applied" if self.refusal is None else f"refused: {self.refusal}"
        return f"{place}{self.rule} on '{self.op}' {outcome}"


Listener = Callable[[Attempt], None]

LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def tracing(listener: Listener | None) -> Iterator[None]:
    """Within this, every driver reports to `listener`."""
    token = LISTENER.set(listener)
    try:
        yield
    finally:
        LISTENER.reset(token)
