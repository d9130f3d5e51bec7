"""Keeps the arrays that a JAX function closes over out of the text of its module.

JAX would copy each into MLIR, then into bytecode, and print it as digits. While we export, it
emits a small custom call in its place, and the parsed module gets a view of the array's memory.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.literals import TypedNdArray
from jax.extend.core import Primitive
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from conversion.dialects.builtin import Module
from conversion.ir import DenseElements
from conversion.ir.attributes import LARGE_BYTES
from conversion.runtime.arrays import Array
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.movement import Constant

STAND_IN = "hlo_frontend.array"

_SET_ASIDE: ContextVar[list[Array] | None] = ContextVar("set_aside", default=None)
_UNUSED = Primitive(STAND_IN)
_HAS_BUFFER = re.compile(r"tensor<(?:\d+x)+(?:f|u?i)(?:8|16|32|64)>")  # in MLIR's Python bindings
_DEEPEST_CLOSURE = 4


@contextmanager
def arrays_set_aside() -> Iterator[list[Array]]:
    """Gives the list that collects them. Export with `uncached()` in here."""
    _install_handlers()
    arrays: list[Array] = []
    token = _SET_ASIDE.set(arrays)
    try:
        yield arrays
    finally:
        _SET_ASIDE.reset(token)


def uncached() -> dict[str, Any]:
    """Options of `export` that no other call has, so JAX gives no one else our stand-ins."""
    return {"_override_lowering_rules": ((_UNUSED, lambda: None),)}


@cache
def _install_handlers() -> None:
    for kind in (np.ndarray, TypedNdArray):
        mlir.register_constant_handler(kind, partial(_constant, mlir.get_constant_handler(kind)))


def _constant(usual: Callable[..., Any], array: Any, aval: Any) -> Any:
    """JAX writes a broadcast array as the broadcast of a smaller one, which we leave to it."""
    arrays = _SET_ASIDE.get()
    if arrays is None or array.nbytes < LARGE_BYTES or 0 in array.strides:
        return usual(array, aval)
    type = ir.RankedTensorType.get(array.shape, mlir.dtype_to_ir_type(array.dtype))
    return _stand_in(type, np.asarray(array), arrays)


def _stand_in(type: Any, array: Array, arrays: list[Array]) -> Any:
    number = next((i for i, x in enumerate(arrays) if _place(x) == _place(array)), len(arrays))
    arrays[number:] = arrays[number:] or [array]
    config = ir.StringAttr.get(str(number))
    return stablehlo.CustomCallOp([type], [], STAND_IN, backend_config=config).result


def text_without_arrays(module: Any) -> tuple[str, list[Array]]:
    """For a module that JAX has built already: its text, and views of its large constants."""
    copy, constants = module.operation.clone(ip=False), []
    arrays: list[Array] = []

    def visit(op: Any) -> Any:
        if op.name == "stablehlo.constant" and not op.attributes["value"].is_splat:
            constants.append(op)
        return ir.WalkResult.ADVANCE

    copy.operation.walk(visit)
    for op in constants:
        type = op.result.type
        if _HAS_BUFFER.fullmatch(str(type)):
            array = np.asarray(memoryview(op.attributes["value"]))
            if array.nbytes >= LARGE_BYTES:
                with op.context, op.location, ir.InsertionPoint(op):
                    op.result.replace_all_uses_with(_stand_in(type, array, arrays))
                op.erase()
    return copy.operation.get_asm(enable_debug_info=True), arrays


def restore_arrays(module: Module, arrays: Sequence[Array], names: Sequence[str]) -> None:
    """Turns each stand-in into a constant that borrows its array's memory."""
    constants: dict[int, DenseElements] = {}
    for op in module.walk():
        if isinstance(op, CustomCall) and op.target == STAND_IN and op.parent:
            number, type = int(op.attributes["backend_config"]), op.result.type
            if number not in constants:
                name = names[number] if names else ""
                constants[number] = DenseElements.from_bytes(type, bytes_of(arrays[number]), name)
            constant = Constant((), [type], {"value": constants[number]}, location=op.location)
            op.parent.insert(constant, op)
            op.replace_with(constant.results)


def bytes_of(array: Array) -> memoryview:
    """In row-major order, copied only if the array is in another."""
    if not array.flags.c_contiguous or not array.flags.aligned:
        array = np.array(array, order="C")
        array.flags.writeable = False
    return array.reshape(-1).view(np.uint8).data.toreadonly()


def copy_changeable_arrays(module: Module) -> None:
    """A module must not change when its user later writes to a NumPy array that it borrowed."""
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


def names_of(arrays: Sequence[Array], function: Any) -> list[str]:
    """The variable and the pytree path by which the function reaches each array, or else ""."""
    names: dict[object, str] = {}
    shapes = {array.shape for array in arrays}
    for name, leaf in _reachable(function, set(), _DEEPEST_CLOSURE) if arrays else ():
        if isinstance(leaf, np.ndarray | jax.Array) and leaf.shape in shapes:
            with suppress(TypeError, RuntimeError):  # a key, a tracer or a deleted array
                names.setdefault(_place(np.asarray(leaf)), name)
    return [names.get(_place(array), "") for array in arrays]


def _place(array: Array) -> object:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _reachable(function: Any, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    if not depth or id(function) in seen:
        return
    seen.add(id(function))
    for variable, value in _variables(function).items():
        try:
            leaves = jax.tree.leaves_with_path(value)
        except (TypeError, ValueError):  # such as a dictionary whose keys have no order
            continue
        for path, leaf in leaves:
            if callable(leaf) and not isinstance(leaf, type):
                yield from _reachable(leaf, seen, depth - 1)
            else:
                dotted = jax.tree_util.keystr(path, simple=True, separator=".")
                yield ".".join(filter(None, (variable, dotted))), leaf


def _variables(function: Any) -> dict[str, Any]:
    if isinstance(function, partial):
        bound = {f"arg{position}": x for position, x in enumerate(function.args)}
        with suppress(TypeError, ValueError):
            bound = inspect.signature(function.func).bind_partial(*function.args).arguments
        return {**bound, **function.keywords, "": function.func}
    if inspect.ismethod(function):
        return {**_variables(function.__self__), "": function.__func__}
    if inspect.isfunction(function):
        with suppress(ValueError):  # a variable that is not yet set
            variables = inspect.getclosurevars(function)
            return {**variables.globals, **variables.nonlocals}
    if isinstance(function, jax.stages.Wrapped):
        return {"": getattr(function, "__wrapped__", None)}
    return dict(getattr(function, "__dict__", {}))
