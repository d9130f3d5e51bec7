"""Loads plug-ins: modules that register ops, lowerings or passes when they are imported."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

from conversion.ir import Error
from conversion.registries import record, recording, register
from conversion.rewrite.passes import Step

ENTRY_POINT_GROUP = "hlo_frontend.plugins"

ADDED_PASSES: dict[str, tuple[Step, str | None, str | None]] = {}
"""Each with the pass that it runs before, or the one that it runs after."""

_OWN_PACKAGES = "conversion", "hlo_frontend"
_loaded: dict[str, list[ModuleType]] = {}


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


@contextmanager
def scope() -> Iterator[None]:
    """Undoes, at its end, all that plug-ins registered in it. It holds for the whole process.

    A module that was imported in it and registered something is forgotten, so that importing it
    again registers again.
    """
    load_installed_plugins()  # they belong to no scope
    imported = set(sys.modules)
    with recording() as registrations:
        try:
            yield
        finally:
            for module, undo in reversed(registrations):
                if module.partition(".")[0] not in _OWN_PACKAGES:  # ours load on demand
                    undo()
                    if module not in imported:
                        sys.modules.pop(module, None)


@cache
def load_installed_plugins() -> None:
    """Loads the plug-ins of installed packages, once.

    A plug-in may itself parse or lower while it loads; importing it again then does nothing.
    """
    for module in installed_plugins():
        load_plugin(module)


def load_all_plugins(names: Iterable[str]) -> None:
    """Loads the installed plug-ins, and then the named ones."""
    load_installed_plugins()
    for name in names:
        load_plugin(name)


def plugin_versions(names: Iterable[str]) -> list[str]:
    """Loads these and the installed plug-ins, and gives texts that change when one of them does."""
    from hashlib import sha256

    installed = installed_plugins()
    modules = (module for name in (*installed, *names) for module in load_plugin(name))
    files = (Path(getattr(module, "__file__", None) or "") for module in modules)
    sources = (file.read_bytes() for file in files if file.suffix == ".py" and file.is_file())
    return [*installed.values(), *(sha256(source).hexdigest() for source in sources)]


def installed_plugins() -> dict[str, str]:
    """The module of each entry point, with the version of its package."""
    if not any(map(_may_declare_plugins, sys.path)):
        return {}
    from importlib.metadata import entry_points

    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    return {point.module: point.dist.version if point.dist else "" for point in points}


def load_plugin(name: str) -> list[ModuleType]:
    """Imports a module by its name or its `.py` file. Gives it, and those that it brought in."""
    if name in _loaded:
        return _loaded[name]
    before = set(sys.modules)
    try:
        plugin = _import_file(Path(name)) if name.endswith(".py") else import_module(name)
    except Exception as error:  # whatever the plug-in raises
        raise Error(f"cannot load the plug-in {name}: {type(error).__name__}: {error}") from error
    modules = [plugin, *(sys.modules[new] for new in sorted(sys.modules.keys() - before))]
    register(_loaded, name, modules)
    if plugin.__name__ not in before:
        record(None, lambda: sys.modules.pop(plugin.__name__, None))
    return modules


def _import_file(path: Path) -> ModuleType:
    """Imports a `.py` file under its own name, or under a new one if another module has that."""
    from importlib.util import find_spec, module_from_spec, spec_from_file_location

    path = path.resolve(strict=True)
    sys.path.append(str(path.parent))  # so that it can import its neighbours
    found = find_spec(path.stem) if path.stem.isidentifier() else None
    if found is not None and found.origin == str(path):
        return import_module(path.stem)
    spec = spec_from_file_location(f"_plugin_{len(sys.modules)}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _may_declare_plugins(folder: str) -> bool:
    """Whether a folder of `sys.path` may have our entry points.

    This spares most runs `importlib.metadata`, which is slow to import.
    """
    if not os.path.isdir(folder or "."):
        return os.path.exists(folder)
    declarations = (
        Path(folder, name, "entry_points.txt")
        for name in os.listdir(folder or ".")
        if name.endswith((".dist-info", ".egg-info"))
    )
    group = ENTRY_POINT_GROUP.encode()
    return any(path.is_file() and group in path.read_bytes() for path in declarations)
