"""The environment variables of the device."""

import os
from functools import cache
from pathlib import Path


@cache
def engine_name() -> str:
    """The engine's name. It is read once, since JAX keeps the programs that are compiled."""
    return os.environ.get("HLO_FRONTEND_ENGINE") or "native"


def plugin_names() -> list[str]:
    return [name for name in os.environ.get("HLO_FRONTEND_PLUGINS", "").split(",") if name]


def save_folder() -> Path | None:
    folder = os.environ.get("HLO_FRONTEND_SAVE")
    return Path(folder) if folder else None
