"""XLA on CPU, which says what a module should give. It never produces our results.

XLA aborts its process on some modules, so by default it runs in a child.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import Any

from conversion.child import Child, ChildFailure
from conversion.dialects.builtin import Module
from conversion.ir import Error
from conversion.runtime.arrays import Array
from hlo_frontend.checking.for_xla import as_xla_reads, hoist_large_constants, make_main
from hlo_frontend.checking.virtual_devices import execute, make_devices, prepare_for_devices
from hlo_frontend.checking.xla_device import xla_device
from hlo_frontend.importers.callbacks import Callback
from hlo_frontend.sharded.grid import Grid
from hlo_frontend.sharded.survey import grid_of

_FEWEST_DEVICES = 8  # so that most modules for several share one process


class OracleError(Error):
    """XLA gives no result to compare with."""


def run_on_xla(module: Module, inputs: Sequence[Array]) -> list[Array]:
    """The flat results of a module's entry function."""
    module = as_xla_reads(module)
    grid, is_dynamic = grid_of(module), _is_dynamic(module)
    make_main(module, [x[0] for x in inputs] if grid.leading_size > 1 else inputs)
    count = 1 if grid.size == 1 else max(grid.size, _FEWEST_DEVICES)
    child = _child_with(count)
    try:
        if grid.size == 1:
            arguments = [*inputs, *hoist_large_constants(module)]
            return child.call(_execute, str(module), arguments, is_dynamic)
        uses_shardy = prepare_for_devices(module, grid)
        return child.call(_execute_on_devices, str(module), inputs, is_dynamic, grid, uses_shardy)
    except ChildFailure as failure:
        message, _, notes = failure.diagnostics[0]
        raise OracleError(f"XLA cannot run the module: it {message}", notes=notes) from None


@cache
def _child_with(device_count: int) -> Child:
    """A process cannot change its number of devices."""
    return Child(partial(make_devices, device_count))


def run_on_xla_here(
    module: Module, inputs: Sequence[Array], callbacks: Mapping[str, Callback]
) -> list[Array]:
    """For a module that JAX has made in this process. No weight is copied, and callbacks run."""
    if grid_of(module).size > 1:
        return run_on_xla(module, inputs)
    is_dynamic = _is_dynamic(module := as_xla_reads(module))
    make_main(module, inputs)
    by_index = {callback.index: callback.results for callback in callbacks.values()}
    functions = tuple(by_index.get(i, tuple) for i in range(max(by_index, default=-1) + 1))
    arguments = [*inputs, *hoist_large_constants(module)]
    return _execute(str(module), arguments, is_dynamic, functions)


def _is_dynamic(module: Module) -> bool:
    return not all(x.type.is_static for op in module.skim() for x in op.operands)


@lru_cache(maxsize=1)  # the response to rounding takes several runs of one module
def _compiled(text: str | bytes, device: Any, callbacks: Sequence[Callable[..., Any]]) -> Any:
    from jax.extend.backend import get_compile_options

    from hlo_frontend.importers.jaxlib_bridge import compile_with_callbacks

    # In XLA's default order, the referee would hold all of its weights in f64 at once.
    order = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    options = get_compile_options(1, 1, env_options_overrides=order)
    if callbacks:
        return compile_with_callbacks(text, device, options, callbacks)
    return device.client.compile_and_load(text, [device], options)


def _execute(
    text: str,
    inputs: Sequence[Array],
    is_dynamic: bool,
    callbacks: Sequence[Callable[..., Any]] = (),
) -> list[Array]:
    import jax
    import numpy as np

    with _ready(text, is_dynamic) as code, jax.enable_x64(True):
        program = _compiled(code, device := xla_device(), callbacks)
        return [np.asarray(x) for x in program.execute([jax.device_put(x, device) for x in inputs])]


def _execute_on_devices(
    text: str, inputs: Sequence[Array], is_dynamic: bool, grid: Grid, uses_shardy: bool
) -> list[Array]:
    with _ready(text, is_dynamic) as code:
        return execute(code, inputs, grid, uses_shardy)


@contextmanager
def _ready(text: str, is_dynamic: bool) -> Iterator[str | bytes]:
    """Gives the module with static shapes, and turns XLA's errors into ours."""
    from hlo_frontend.importers.jaxlib_bridge import bind_lapack, refine_shapes

    if "lapack_" in text:  # which imports SciPy
        bind_lapack()
    try:
        yield refine_shapes(text) if is_dynamic else text
    except (RuntimeError, ValueError) as error:
        raise OracleError(f"XLA cannot run the module: {str(error).splitlines()[0]}") from None
