"""Maps a module's file of weights, and gives the module its constants back as views of it."""

from functools import cache
from zlib import crc32

import numpy as np

from conversion.dialects import arith
from conversion.dialects.builtin import Module
from conversion.emit import Builder
from conversion.ir import DenseElements, DictAttr, Error, ScalarAttr, Value
from conversion.runtime.arrays import Array, dtype_of
from conversion.syntax.types import parse_type
from conversion.transforms.inline import defined_functions
from conversion.weights.extraction import FORMAT_KEY, FORMAT_VERSION
from conversion.weights.iree import parameters_to_arguments
from conversion.weights.record import CHECKSUMS, FILE, weight_arguments, weights_file
from conversion.weights.references import arguments_to_values
from conversion.weights.tensor_file import TensorFile, as_stored
from typeconv import I8, TensorType, Type


def with_weights(module: Module) -> Module:
    """The module itself if it has no file of weights, and else a bound copy."""
    if weights_file(module) is not None:
        bind_weights(module := module.clone())
    return module


def bind_weights(module: Module) -> dict[int, DenseElements]:
    """Replaces a module's weight arguments by constants that view its file, in place.

    Gives those constants with the file's signedness, keyed by the `id` of their bytes.
    """
    path, checksums = weights_file(module), module.attributes.get(CHECKSUMS)
    assert path is not None
    expected = checksums.as_dict() if isinstance(checksums, DictAttr) else {}
    parameters_to_arguments(module)
    functions = defined_functions(module).values()
    names = [name for function in functions for name in weight_arguments(function).values()]
    origins: dict[int, DenseElements] = {}

    @cache
    def dense(name: str, type: Type) -> DenseElements:
        array = _fitting(file, name, type)
        data, checksum = array.reshape(-1).view(np.uint8).data, expected.get(name)
        if is_ours and isinstance(checksum, ScalarAttr) and crc32(data) != checksum.value:
            raise Error(
                f"the tensor '{name}' in {path} is not the one that the module was lowered with",
                notes=["the file is damaged, or it was written for another module"],
            )
        origins[id(data)] = DenseElements(_with_sign_of(array, type), data, name)
        return DenseElements(type, data, name)

    def constant(b: Builder, name: str, type: Type) -> Value:
        return b.emit(arith.Constant, [], type, {"value": dense(name, type)})

    if names:
        try:
            file = TensorFile(path)
        except Error as error:
            raise _while_loading(names, error) from None
        if is_ours := FORMAT_KEY in file.metadata:
            _check_version(file)
        arguments_to_values(module, constant)
        try:
            file.validate()
        except Error as error:
            raise _while_loading(names, error) from None
    module.attributes = {k: x for k, x in module.attributes.items() if k not in (FILE, CHECKSUMS)}
    return origins


def _while_loading(names: list[str], error: Error) -> Error:
    others = f" and {count} more" if (count := len(set(names)) - 1) else ""
    return Error(f"cannot load the tensor '{names[0]}'{others}: {error.diagnostics[0].message}")


def _check_version(file: TensorFile) -> None:
    if (version := file.metadata[FORMAT_KEY]) != FORMAT_VERSION:
        raise Error(f"{file.path} has weights of format {version}, which needs a later release")


def _fitting(file: TensorFile, name: str, type: Type) -> Array:
    """Reads a tensor, and checks that it fits `type`. A signless integer takes either sign."""
    if not isinstance(type, TensorType) or not type.is_static:
        raise Error(f"the weight '{name}' must be a static tensor, not {type}")
    array, wanted = file.tensor(name), as_stored(np.empty((), dtype_of(type.element)))
    is_unsigned = wanted.dtype.kind == "i" and array.dtype.kind == "u"
    is_narrow = type.element is I8 and array.dtype == bool  # IREE takes booleans as bytes
    fits = array.dtype == wanted.dtype or (is_unsigned and array.itemsize == wanted.itemsize)
    if not (fits or is_narrow) or array.shape != type.shape + wanted.shape:
        held = f"{array.dtype}{list(array.shape)}"
        raise Error(f"the tensor '{name}' in {file.path} is {held}, but the module needs {type}")
    return array


def _with_sign_of(array: Array, type: Type) -> Type:
    is_unsigned = array.dtype.kind == "u" and dtype_of(type.element).kind == "i"
    return type.with_element(parse_type(f"ui{type.width}")) if is_unsigned else type
