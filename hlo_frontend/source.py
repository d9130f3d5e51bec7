"""Turns a path, a module or a JAX object into a module, and finds its entry function."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import DictAttr, Error
from conversion.rewrite.signatures import original_signature
from conversion.weights.record import weight_arguments
from hlo_frontend.dialect.distributed import holds_token
from hlo_frontend.importers.conventions import (
    platform_takers,
    restore_constants,
    specialize_platform,
)
from hlo_frontend.importers.files import read_file
from hlo_frontend.importers.text import parse_text
from hlo_frontend.normalize.refinement.shapes import GivenShapes
from hlo_frontend.normalize.signatures import ARGUMENT_NAME, show_argument_names
from typeconv import TupleType, Type

if TYPE_CHECKING:
    from hlo_frontend.importers.callbacks import Callback
    from hlo_frontend.importers.calling import Convention
    from hlo_frontend.importers.traced import Traced


class ImportedModule(NamedTuple):
    module: Module
    traced: Traced | None = None  # if the module came from JAX just now
    is_borrowed: bool = False  # the caller still holds the module, so it must not change
    shapes: GivenShapes | None = None  # those that the command line gives its arguments
    callbacks: Mapping[str, Callback] = {}  # by the names that the module calls them

    @property
    def convention(self) -> Convention | None:
        return None if self.traced is None else self.traced.convention

    def release_arrays(self, module: Module) -> None:
        """Copies the writable arrays that `module` borrows, before it is handed to the user."""
        if self.traced is not None and (self.traced.arrays or self.traced.constants):
            from hlo_frontend.importers.borrowing import copy_changeable_arrays

            copy_changeable_arrays(module)

    def module_to_change(self) -> Module:
        return self.module.clone() if self.is_borrowed else self.module


def resolve(
    source: Any,
    args: Sequence[Any] = (),
    platform: str | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> ImportedModule:
    if kwargs and isinstance(source, Module | str | os.PathLike):
        raise TypeError(f"there is no option '{next(iter(kwargs))}', and a module takes no keyword")
    if isinstance(source, ImportedModule):
        return source
    if isinstance(source, Module):
        return _for_platform(source, platform)
    if isinstance(source, str) and "\n" in source:
        raise Error("a string is taken as a path; read a module's text with `parse` first")
    if isinstance(source, str | os.PathLike):
        return ImportedModule(read_file(Path(source), platform))
    from hlo_frontend.importers.callbacks import bind_callbacks
    from hlo_frontend.importers.closures import restore_arrays
    from hlo_frontend.importers.traced import trace

    traced = trace(source, args, kwargs)
    module = parse_text(traced.text, f"<{traced.convention.name.strip('<>')}>")
    if traced.arrays:
        restore_arrays(module, traced.arrays, traced.array_names)
    if traced.constants:
        restore_constants(module, traced.constants)
    specialize_platform(module, traced.platforms, platform)
    callbacks = bind_callbacks(module, traced.callbacks) if traced.callbacks else {}
    return ImportedModule(module, traced, callbacks=callbacks)


def _for_platform(module: Module, platform: str | None) -> ImportedModule:
    if platform is None:
        return ImportedModule(module, is_borrowed=True)
    if not platform_takers(module):
        message = f"platform='{platform}' has no effect on a module that takes no platform index"
        warnings.warn(f"{message}; give it to `load`, or lower the export itself", stacklevel=4)
    specialize_platform(copy := module.clone(), (), platform)
    return ImportedModule(copy)


def entry_of(module: Module, name: str | None = None) -> Func:
    """The function of that name; by default the only public one, or else `main`."""
    functions = {
        op.symbol: op for op in module.body if isinstance(op, Func) and not op.is_declaration
    }
    public = [symbol for symbol, function in functions.items() if function.is_public]
    if name is None and len(public) == 1:
        name = public[0]
    if (name or "main") in functions:
        return functions[name or "main"]
    note = "it defines no function at all: is the file empty?"
    if functions:
        note = f"name the entry, one of: {', '.join(functions)}"
    elif any(isinstance(op, Module) for op in module.body):
        note = "it holds several modules; `lower --split-input-file` and `batch` convert each"
    raise Error(f"the module has no function @{name or 'main'}", module.location, [note])


class Parameter(NamedTuple):
    name: str  # its pytree path, or ""
    type: Type
    is_used: bool


def parameters_of(module: Module) -> list[Parameter]:
    """What a caller will give the entry once it is lowered: no token, tuple or weight."""
    from hlo_frontend.sharded.survey import grid_of  # lowering itself may not need it

    show_argument_names(module)
    entry, grid = entry_of(module), grid_of(module)
    weights, types = weight_arguments(entry), original_signature(entry).inputs
    entries = entry.argument_attributes or [DictAttr()] * len(types)
    names = [str(attributes.as_dict().get(ARGUMENT_NAME, "")) for attributes in entries]
    return [
        Parameter(
            names[i] if leaf is type else "",
            grid.with_leading_axis(leaf),
            bool(entry.body.args[i].uses),
        )
        for i, type in enumerate(types)
        for leaf in _arrays_in(type)
        if i not in weights
    ]


def _arrays_in(type: Type) -> list[Type]:
    if isinstance(type, TupleType):
        return [leaf for member in type.members for leaf in _arrays_in(member)]
    return [] if holds_token(type) else [type]


def result_paths(lowered: Func) -> list[str]:
    """For each result, a remark with its pytree path for messages.

    It is empty for a lone result, which JAX just calls `result`.
    """
    return ["" if name in ("", "result") else f" (it is {name})" for name in lowered.result_names]


def publish(module: Module, name: str | None = None) -> None:
    """Makes the entry public. One that is chosen by `name` becomes the only public function."""
    entry = entry_of(module, name)
    for op in module.body:
        if op is entry and not entry.is_public:
            op.set_attribute("sym_visibility", "public")
        elif op is not entry and name is not None and isinstance(op, Func):
            op.set_attribute("sym_visibility", "private")
