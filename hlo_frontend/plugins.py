"""Loads plug-ins: modules that register ops, lowerings or passes when they are imported."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from conversion.ir import Error
from conversion.rewrite.passes import Step

ENTRY_POINT_GROUP = "hlo_frontend.plugins"

ADDED_PASSES: dict[str, tuple[Step, str | None, str | None]] = {}
"""Each with the pass that it runs before, or the one that it runs after."""


def with_added_passes(steps: list[Step]) -> list[Step]:
    load_installed_plugins()
    for step, before, after in ADDED_PASSES.values():
        names, anchor = [other.name for other in steps], before or after
        if anchor is not None and anchor not in names:
            note = f"the pipeline has: {', '.join(dict.fromkeys(names))}"
            raise Error(f"the pass '{step.name}' cannot run next to '{anchor}'", notes=[note])
        place = len(steps) if anchor is None else names.index(anchor) + (before is None)
        steps = [*steps[:place], step, *steps[place:]]
    return steps


@cache
def load_installed_plugins() -> None:
    """A plug-in may itself parse or lower while it loads; importing it again then does nothing."""
    for module in _installed():
        load_plugin(module)


def plugin_versions(names: Iterable[str]) -> list[str]:
    """Loads these and the installed plug-ins, and gives texts that change when one of them does."""
    from hashlib import sha256

    installed = _installed()
    files = [load_plugin(name).__file__ for name in (*installed, *names)]
    return [*installed.values(), *(sha256(Path(f).read_bytes()).hexdigest() for f in files if f)]


def _installed() -> dict[str, str]:
    """The module of each entry point, with the version of its package."""
    if not any(map(_may_declare_plugins, sys.path)):
        return {}
    from importlib.metadata import entry_points

    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return {point.module: point.dist.version if point.dist else "" for point in points}


@cache
def load_plugin(name: str) -> ModuleType:
    """Imports a module by its name, or by the path of its `.py` file."""
    module = name
    if name.endswith(".py"):
        sys.path.insert(0, str(Path(name).resolve().parent))  # as if Python ran it
        module = Path(name).stem
    try:
        return import_module(module)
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
