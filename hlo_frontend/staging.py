"""Calls a compiled program from a function that JAX is tracing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback

from conversion.engines.program import Executable
from conversion.ir import ExecutionError


def call_when_run(
    executable: Executable, arguments: Sequence[Any], *, has_effects: bool
) -> tuple[Any, ...]:
    """Stages the program as a JAX callback. A run on zeros finds any dynamic result sizes."""
    traced = {i: x for i, x in enumerate(arguments) if isinstance(x, jax.core.Tracer)}
    concrete = [None if i in traced else _read_only(x) for i, x in enumerate(arguments)]
    positions, signature = list(traced), executable.signature

    def with_values(values: Sequence[Any]) -> list[Any]:
        given = dict(zip(positions, values, strict=True))
        return [given.get(position, x) for position, x in enumerate(concrete)]

    zeros = signature.checked(with_values([np.zeros(x.shape, x.dtype) for x in traced.values()]))
    results: Sequence[Any] = signature.results
    if not all(spec.is_static for spec in signature.results):
        if has_effects:
            raise ExecutionError("JAX cannot call a program with both effects and dynamic results")
        results = executable(*map(np.copy, zeros))
    for position, result in enumerate(results):
        if jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype:
            raise ExecutionError(f"result {position} is {result.dtype}, which needs jax_enable_x64")
    types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in results)
    callback: Any = (
        partial(io_callback, ordered=True)
        if has_effects
        else partial(jax.pure_callback, vmap_method="sequential")
    )
    return tuple(callback(lambda *xs: executable(*with_values(xs)), types, *traced.values()))


def _read_only(argument: Any) -> Any:
    """A read-only view, so that an array which every run shares is never taken as donated."""
    if isinstance(argument, np.ndarray):
        argument = argument.view()
        argument.flags.writeable = False
    return argument
