"""The form of the catalogue's tables."""

from collections.abc import Callable
from typing import Any

Rows = list[tuple[str, Callable[..., Any]]]
"""Names with spaces between them, and one way to call each."""
