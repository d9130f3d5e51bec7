"""Loads plug-ins: modules that register ops, lowerings or passes when they are imported."""

import os
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

from conversion.ir import Error

ENTRY_POINT_GROUP = "hlo_frontend.plugins"


@cache
def load_installed_plugins() -> None:
    if any(map(_may_declare_plugins, sys.path)):
        from importlib.metadata import entry_points

        for entry_point in entry_points(group=ENTRY_POINT_GROUP):
            load_plugin(entry_point.module)


@cache
def load_plugin(name: str) -> None:
    """Imports a module by its name, or by the path of its `.py` file."""
    module = name
    if name.endswith(".py"):
        sys.path.insert(0, str(Path(name).resolve().parent))  # as if Python ran it
        module = Path(name).stem
    try:
        import_module(module)
    except Exception as error:  # whatever the plug-in raises
        raise Error(f"cannot load the plug-in {name}: {type(error).__name__}: {error}") from error


def _may_declare_plugins(folder: str) -> bool:
    """A quick look that spares most runs `importlib.metadata`, which is slow to import."""
    if not os.path.isdir(folder or "."):
        return os.path.exists(folder)
    declarations = (
        Path(folder, name, "entry_points.txt")
        for name in os.listdir(folder or ".")
        if name.endswith((".dist-info", ".egg-info"))
    )
    group = ENTRY_POINT_GROUP.encode()
    return any(path.is_file() and group in path.read_bytes() for path in declarations)
