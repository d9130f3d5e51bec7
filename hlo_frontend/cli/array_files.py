"""Reads the files of `--input`, and finds the argument that each array is for."""

import re
import warnings
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np
from attrs import frozen

from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.runtime.arrays import Array, dtype_of
from conversion.weights.tensor_file import TensorFile
from hlo_frontend.cli.pytree_paths import KeyPath, path_of, tree_of, words_of
from hlo_frontend.source import parameters_of

_MOST_NAMES_SHOWN = 8
_NUMBERED = re.compile(r"(?:arg_?|arr_)?(\d{1,9})")

Places = dict[str, tuple[int, KeyPath]]
"""For each matched key of a file: its argument's position, and the path within that argument."""


class ArrayFile(NamedTuple):
    path: Path
    arrays: dict[str, Array]
    has_order: bool  # a safetensors file has none


@frozen
class Inputs:
    """Named arrays go to their arguments, and the others fill what is left, in order."""

    files: Sequence[ArrayFile]

    def __bool__(self) -> bool:
        return bool(self.files)

    def for_module(self, module: Module) -> list[Any]:
        parameters = parameters_of(module)
        names = [parameter.name for parameter in parameters]
        named, others = self._assign(names, [_leaf_places(x, names) for x in self.files])
        if named and len(named) + len(others) < len(names):  # JAX names no unused argument
            for position, (_, type, is_used) in enumerate(parameters):
                if position not in named and not is_used and type.is_static:
                    named[position] = np.zeros(type.shape, dtype_of(type.element))
        return _filled(named, others, names, len(names))

    def for_function(self, function: Any) -> list[Any]:
        from hlo_frontend.importers.variables import parameter_names  # it imports jax

        names = parameter_names(function)
        named, others = self._assign(names, [_tree_places(x, names) for x in self.files])
        count = max(len(named) + len(others), max(named, default=-1) + 1)
        return _filled(named, others, names, count)

    def _assign(
        self, names: Sequence[str], found: Sequence[Places]
    ) -> tuple[dict[int, Any], list[Array]]:
        leaves: dict[int, dict[KeyPath, Array]] = {}
        others: list[Array] = []
        for file, places in zip(self.files, found, strict=True):
            if _goes_by_order(file, places, len(names)):
                others += file.arrays.values()
                continue
            if not places:
                note = f"the arguments are: {_listed(_labels(names))}"
                raise Error(f"no tensor in {file.path} has the name of an argument", notes=[note])
            if spare := [key for key in file.arrays if key not in places]:
                warnings.warn(f"no argument takes {_listed(spare)} in {file.path}", stacklevel=1)
            for key, (position, path) in places.items():
                if path in leaves.setdefault(position, {}):
                    raise Error(f"'{key}' in {file.path} is for an argument that is given already")
                leaves[position][path] = file.arrays[key]
        return {i: tree_of(tree, names[i]) for i, tree in leaves.items()}, others


def _goes_by_order(file: ArrayFile, places: Places, count: int) -> bool:
    """Whether a file's arrays fill the arguments in order, and not by name.

    They do in a NumPy file whose keys name no argument. They also do if it has an array for each
    argument, and just some keys are names, each at its argument's position.
    """
    if not file.has_order or not places:
        return file.has_order
    is_whole = len(places) < len(file.arrays) == count
    return is_whole and all(places.get(x, (i, ())) == (i, ()) for i, x in enumerate(file.arrays))


def _leaf_places(file: ArrayFile, names: Sequence[str]) -> Places:
    """Matches a file's keys to the flat arguments of a module.

    A key may leave out the parameter's name, as a checkpoint's keys do.
    """
    spellings: dict[object, list[int]] = {}
    for position, name in enumerate(names):
        words = words_of(name)
        for spelling in (name, words, ("within", words[1:])) if name else ():
            spellings.setdefault(spelling, []).append(position)
    places: Places = {}
    for key in file.arrays:
        words = words_of(key)
        choices = (spellings.get(x) for x in (key, words, ("within", words)) if words)
        positions = next(filter(None, choices), None) or _numbered(key, file, len(names))
        if len(positions) > 1:
            meanings = _listed([names[position] for position in positions])
            raise Error(f"'{key}' in {file.path} could be any of {meanings}")
        if positions:
            places[key] = positions[0], ()
    return places


def _tree_places(file: ArrayFile, names: Sequence[str]) -> Places:
    places: Places = {}
    for key in file.arrays:
        path = path_of(key)
        if path and path[0] in names:
            places[key] = names.index(str(path[0])), path[1:]
        elif positions := _numbered(key, file, len(names)):
            places[key] = positions[0], ()
    return places


def _numbered(key: str, file: ArrayFile, count: int) -> list[int]:
    number = None if file.has_order else _NUMBERED.fullmatch(key)
    return [int(number[1])] if number and int(number[1]) < count else []


def _filled(
    named: dict[int, Any], others: list[Array], names: Sequence[str], count: int
) -> list[Any]:
    if not named:
        return others
    free, labels = [i for i in range(count) if i not in named], _labels(names)
    if missing := free[len(others) :]:
        raise Error(f"the inputs have no array for {_listed([labels[i] for i in missing])}")
    given = named | dict(zip(free, others, strict=False))
    return [given[position] for position in range(count)] + others[len(free) :]


def _labels(names: Sequence[str]) -> list[str]:
    return [name or f"arg{position}" for position, name in enumerate(names)]


def _listed(names: Collection[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join([*names][:_MOST_NAMES_SHOWN]) + f" and {more} more" * (more > 0)


def read_arrays(paths: Sequence[Path]) -> Inputs:
    return Inputs([_read(path) for path in paths])


def _read(path: Path) -> ArrayFile:
    if path.suffix == ".safetensors":
        file = TensorFile(path)
        tensors = {name: file.tensor(name) for name in file.names}
        file.validate()
        return ArrayFile(path, tensors, has_order=False)
    try:
        loaded = np.load(path)
        arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise Error(f"cannot read {path} as a NumPy array: {error}") from None
    return ArrayFile(path, arrays, has_order=True)
