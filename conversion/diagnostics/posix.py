"""Some features need what only a POSIX system has."""

import sys
from importlib.util import find_spec

from conversion.diagnostics.errors import Error


def require_posix(feature: str) -> None:
    if sys.platform.startswith("win") or find_spec("fcntl") is None:
        raise Error(f"{feature} needs a POSIX system, such as Linux, macOS or WSL")
