"""What a module says about its weights: their file, and a checksum of each."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Error
from conversion.rewrite.signatures import original_signature
from typeconv import Type

FILE = "conversion.weights_file"
"""An attribute of the module. A relative path starts at the folder of the module's own file."""

CHECKSUMS = "conversion.weights_crc32"
"""An attribute of the module: a dictionary with the CRC-32 of each tensor's bytes."""

WEIGHT = "conversion.weight"
"""An attribute of an argument: the name of the tensor in the file that it stands for."""


def weights_file(module: Module) -> Path | None:
    name = module.attributes.get(FILE)
    if name is not None and not (isinstance(name, str) and name and "\0" not in name):
        raise Error(f"{FILE} must be the path of a file", module.location)
    return None if name is None else Path(name)


def weight_arguments(function: Func) -> dict[int, str]:
    """The name of the tensor for each position that takes one."""
    entries = enumerate(entry.as_dict() for entry in function.argument_attributes)
    return {position: str(entry[WEIGHT]) for position, entry in entries if WEIGHT in entry}


def callers_inputs(function: Func) -> list[Type]:
    """The types of the arguments that are left once the weights are bound."""
    weights = weight_arguments(function)
    return [x for i, x in enumerate(original_signature(function).inputs) if i not in weights]


def locate_weights(module: Module, saved: Path) -> None:
    """Makes the path absolute, for a module that was read from the file `saved`.

    A file that is not at its absolute path has been moved together with the module.
    """
    if (named := weights_file(module)) is not None:
        folder = saved.resolve().parent
        is_beside = named.is_absolute() and not named.exists() and (folder / named.name).exists()
        module.set_attribute(FILE, os.path.normpath(folder / (named.name if is_beside else named)))


@contextmanager
def as_saved_in(module: Module, saved: Path | None) -> Iterator[None]:
    """Makes the path of the weights relative to `saved` while the module is printed there.

    The two files can then be moved together.
    """
    named = weights_file(module)
    if named is None or saved is None or (saved.exists() and not saved.is_file()):
        yield
        return
    if named.resolve() == saved.resolve():
        raise Error(f"cannot write {saved}: the module's weights are in that file")
    place = named.parent.resolve() / named.name
    module.set_attribute(FILE, os.path.relpath(place, saved.resolve().parent))
    try:
        yield
    finally:
        module.set_attribute(FILE, str(named))
