"""Constants that are views of their user's arrays."""

from typing import Any

import numpy as np

from conversion.dialects.builtin import Module
from conversion.ir import DenseElements
from conversion.runtime.arrays import Array


def bytes_of(array: Array) -> memoryview:
    """A read-only view of an array's row-major bytes. It copies only if the layout needs it."""
    if not array.flags.c_contiguous or not array.flags.aligned:
        array = np.array(array, order="C")
        array.flags.writeable = False
    return array.reshape(-1).view(np.uint8).data.toreadonly()


def copy_changeable_arrays(module: Module) -> None:
    """Copies each constant that borrows a writable array, so later writes do not change it."""
    copies: dict[int, bytes] = {}
    originals = []  # alive, so that their ids stay theirs
    for op in module.skim():
        dense = op.attributes.get("value")
        if isinstance(dense, DenseElements) and _may_change(dense.data):
            if id(dense.data) not in copies:
                copies[id(dense.data)] = bytes(dense.data)
                originals.append(dense.data)
            op.set_attribute("value", DenseElements(dense.type, copies[id(dense.data)], dense.name))


def _may_change(data: bytes | memoryview) -> bool:
    owner: Any = data
    while isinstance(owner, np.ndarray | memoryview):
        if isinstance(owner, np.ndarray) and owner.flags.writeable:
            return True
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, bytearray)
