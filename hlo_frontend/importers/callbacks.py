"""Binds the custom calls by which a JAX program calls back into Python to their functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from attrs import frozen

from conversion.dialects.builtin import Module
from conversion.dialects.linalg_ext import CALLBACK_PREFIX
from conversion.ir import Error
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.dialect.calls import ROUTINE, CustomCall
from hlo_frontend.dialect.distributed import holds_token


@frozen
class Callback:
    """A routine around the function that JAX made of a user's callback."""

    index: int  # by which the module names it
    function: Callable[..., Sequence[Any]]
    dtypes: Sequence[np.dtype[Any]]  # of its arguments, which the engines hold without a sign
    is_ordered: bool  # the function takes and gives a token first

    def __reduce__(self) -> NoReturn:
        note = "lower the function again in the other process"
        raise Error("a program that calls back into Python cannot be pickled", notes=[note])

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def results(self, *inputs: Array) -> tuple[Any, ...]:
        """Calls the function on copies of the inputs, which it may keep."""
        arrays = [np.array(x).view(dtype) for x, dtype in zip(inputs, self.dtypes, strict=True)]
        token = [None] * self.is_ordered
        return tuple(self.function(*token, *arrays)[len(token) :])

    def __call__(
        self, inputs: Sequence[Array], outputs: Sequence[Array], options: Mapping[str, str]
    ) -> None:
        for output, result in zip(outputs, map(np.asarray, self.results(*inputs)), strict=True):
            output[...] = result.view(output.dtype)


def bind_callbacks(module: Module, functions: Sequence[Callable[..., Any]]) -> dict[str, Callback]:
    """Marks each call with the name of a routine, and gives those routines."""
    routines = {}
    for op in module.walk():
        if isinstance(op, CustomCall) and op.is_callback and "_ffi_" in op.target:
            index = op.attributes["mhlo.backend_config"].as_dict()["index"].value
            types = [type for type in op.operand_types if not holds_token(type)]
            dtypes, name = [dtype_of(x.element) for x in types], f"{CALLBACK_PREFIX}{index}"
            routines[name] = Callback(
                index, functions[index], dtypes, len(types) < len(op.operands)
            )
            op.set_attribute(ROUTINE, name)
    return routines


def unbind_callbacks(module: Module) -> None:
    """Removes the routines' names, for a module that is handed out without its functions."""
    for op in module.skim():
        op.attributes.pop(ROUTINE, None)
