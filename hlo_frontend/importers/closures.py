"""Keeps the arrays that a JAX function closes over out of the text of its module.

JAX would copy each into MLIR, then into bytecode, and print it as digits. While we export, it
emits a small custom call in its place, and the parsed module gets a view of the array's memory.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jax._src.literals import TypedNdArray
from jax.extend.core import Primitive
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from conversion.dialects.builtin import Module
from conversion.ir import DenseElements
from conversion.ir.attributes import LARGE_BYTES
from conversion.runtime.arrays import Array
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.importers.borrowing import bytes_of
from hlo_frontend.importers.variables import place_of

STAND_IN = "hlo_frontend.array"

_HAS_BUFFER = re.compile(r"tensor<(?:\d+x)+(?:f|u?i)(?:8|16|32|64)>")  # in MLIR's Python bindings


class _Exporting(threading.local):
    def __init__(self) -> None:
        self.arrays: list[Array] | None = None
        self.renew_key()

    def renew_key(self) -> None:
        """Makes JAX's next export miss its cache, which is keyed on these options.

        The dummy lowering rule is unique, so no other caller gets a module with our stand-ins.
        """
        self.options = {"_override_lowering_rules": ((Primitive(STAND_IN), lambda: None),)}


_exporting = _Exporting()


@contextmanager
def arrays_set_aside() -> Iterator[tuple[list[Array], dict[str, Any]]]:
    """Makes JAX emit stand-ins for large constants.

    It yields the list that collects their arrays, and the options to pass to `export`. Lower
    nothing else inside it.
    """
    _install_handlers()
    arrays: list[Array] = []
    _exporting.arrays = arrays
    try:
        yield arrays, _exporting.options
    finally:
        _exporting.arrays = None
        if arrays:  # a module from the cache would come without them
            _exporting.renew_key()


@cache
def _install_handlers() -> None:
    for kind in (np.ndarray, TypedNdArray):
        mlir.register_constant_handler(kind, partial(_constant, mlir.get_constant_handler(kind)))


def _constant(usual: Callable[..., Any], array: Any, aval: Any) -> Any:
    """JAX's handler for constants: emits a stand-in for a large array.

    A broadcast array is left to JAX, which writes it as the broadcast of a smaller one.
    """
    arrays = _exporting.arrays
    if arrays is None or array.nbytes < LARGE_BYTES or 0 in array.strides:
        return usual(array, aval)
    type = ir.RankedTensorType.get(array.shape, mlir.dtype_to_ir_type(array.dtype))
    return _stand_in(type, np.asarray(array), arrays)


def _stand_in(type: Any, array: Array, arrays: list[Array]) -> Any:
    config = ir.StringAttr.get(str(len(arrays)))
    arrays.append(array)
    return stablehlo.CustomCallOp([type], [], STAND_IN, backend_config=config).result


def text_without_arrays(module: Any) -> tuple[str, list[Array]]:
    """The text of a module that JAX has built, with stand-ins for its large constants.

    Also gives views of those constants.
    """
    with module.context:
        copy, constants = module.operation.clone(ip=False), []
    arrays: list[Array] = []

    def visit(op: Any) -> Any:
        if op.name == "stablehlo.constant" and _HAS_BUFFER.fullmatch(str(op.result.type)):
            constants.append(op)
        return ir.WalkResult.ADVANCE

    copy.operation.walk(visit)
    for op in constants:
        value = op.attributes["value"]
        if isinstance(value, ir.DenseElementsAttr) and not value.is_splat:
            array = np.asarray(memoryview(value))
            if array.nbytes >= LARGE_BYTES:
                with op.context, op.location, ir.InsertionPoint(op):
                    op.result.replace_all_uses_with(_stand_in(op.result.type, array, arrays))
                op.erase()
    return copy.operation.get_asm(enable_debug_info=True), arrays


def restore_arrays(module: Module, arrays: Sequence[Array], names: Sequence[str]) -> None:
    """Turns each stand-in into a constant that borrows its array's memory."""
    constants: dict[object, DenseElements] = {}
    for op in module.skim():
        if isinstance(op, CustomCall) and op.target == STAND_IN and op.parent:
            number, type = int(op.attributes["backend_config"]), op.result.type
            if (place := place_of(arrays[number])) not in constants:
                name = names[number] if names else ""
                constants[place] = DenseElements.from_bytes(type, bytes_of(arrays[number]), name)
            constant = Constant((), [type], {"value": constants[place]}, location=op.location)
            op.parent.insert(constant, op)
            op.replace_with(constant.results)
