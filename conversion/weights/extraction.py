"""Takes the large constants out of a lowered module, and writes them to a file."""

import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from zlib import crc32

from conversion.dialects import arith
from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.emit import Builder
from conversion.ir import DenseElements, DictAttr, Operation, ScalarAttr, Value
from conversion.ir.arrays import array_of
from conversion.ir.attributes import LARGE_BYTES
from conversion.runtime.arrays import Array
from conversion.weights.record import CHECKSUMS, FILE
from conversion.weights.references import values_to_arguments
from conversion.weights.tensor_file import as_stored, write_tensors
from typeconv import I64, ComplexType, FloatType, IntegerType, TensorType
from typeconv.rules import without_sign

FORMAT_KEY, FORMAT_VERSION = "hlo-frontend.weights", "1"
"""The metadata entry that marks a file as ours. Its tensors must then match their checksums."""

Origins = Mapping[int, DenseElements]
"""The constants of a module before it was lowered, by the identity of their bytes."""


def origins_in(module: Module) -> Origins:
    values = (op.attributes.get("value") for op in module.skim())
    return {id(x.data): x for x in values if isinstance(x, DenseElements) and _is_weight(x)}


def extract_weights(module: Module, path: Path, origins: Origins) -> dict[str, Array]:
    """Turns the large constants into leading arguments. Gives the tensors to write to `path`."""
    names: dict[Operation, str] = {}
    known: dict[DenseElements, str] = {}
    tensors: dict[str, Array] = {}
    for op in module.skim():
        dense = op.value if isinstance(op, arith.Constant) else None
        if isinstance(dense, DenseElements) and _is_weight(dense) and _sees_arguments(op):
            origin = origins.get(id(dense.data), dense)
            if origin.type.shape != dense.type.shape and origin.type.size == dense.type.size:
                dense = dense.with_type(dense.type.with_shape(origin.type.shape))
                op = _reshaped_from(dense, op)
            if dense not in known:
                known[dense] = _new_name(origin.name, tensors)
                tensors[known[dense]] = as_stored(array_of(_with_sign_of(origin, dense)))
            names[op] = known[dense]
    values_to_arguments(module, names)
    checksums = {name: ScalarAttr.of(crc32(dense.data), I64) for dense, name in known.items()}
    module.set_attribute(FILE, os.path.abspath(path))
    module.set_attribute(CHECKSUMS, DictAttr.of(checksums))
    return tensors


def write_weights(tensors: Mapping[str, Array], path: Path) -> None:
    write_tensors(tensors, path, {FORMAT_KEY: FORMAT_VERSION})


def _is_weight(dense: DenseElements) -> bool:
    element = dense.type.element
    if len(dense.data) < LARGE_BYTES or not isinstance(dense.type, TensorType):
        return False
    if isinstance(element, ComplexType):
        return element.width in (64, 128)
    is_number = isinstance(element, IntegerType | FloatType)
    return is_number and element.width in (1, 2, 4, 8, 16, 32, 64)


def _sees_arguments(op: Operation) -> bool:
    return isinstance(next(outer for outer in op.ancestors() if outer.isolated), Func)


def _reshaped_from(dense: DenseElements, op: Operation) -> Operation:
    """Undoes the folding of a reshape, so that the file has the user's array, and has it once."""
    b, unknown = Builder(), Value(dense.type)  # the builder would fold a constant again
    b.move_before(op)
    constant = b.create(arith.Constant, [], [dense.type], {"value": dense})
    op.replace_with([b.reshape(unknown, op.result.type.shape)])
    unknown.replace_with(constant.result)
    return constant


def _with_sign_of(origin: DenseElements, dense: DenseElements) -> DenseElements:
    """`dense` with the signedness that it had before lowering, which the file can record."""
    element = origin.type.element
    is_same = without_sign(element) is dense.type.element
    return dense.with_type(dense.type.with_element(element)) if is_same else dense


def _new_name(wanted: str, taken: Mapping[str, Array]) -> str:
    """A name like `wanted` that is not taken, and needs no escapes: IREE cannot read those."""
    wanted = re.sub(r"[^\w./-]", "_", wanted, flags=re.ASCII)
    if wanted and wanted not in taken and wanted != "__metadata__":
        return wanted
    numbered = (f"{wanted or 'weight'}_{n}" for n in count(1 if wanted else len(taken)))
    return next(name for name in numbered if name not in taken)
