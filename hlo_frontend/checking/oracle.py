"""XLA on CPU, which says what a saved module should give. It never produces our results.

XLA aborts its process on some modules, so it runs in a child.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Call, Func, Return
from conversion.ir import Error, Region
from conversion.rewrite.greedy import apply_greedily
from conversion.rewrite.rules import RuleSet
from conversion.runtime.arrays import Array
from hlo_frontend.checking.virtual_devices import execute, make_devices, prepare_for_devices
from hlo_frontend.child import Child, ChildFailure
from hlo_frontend.devices.grid import Grid
from hlo_frontend.devices.survey import grid_of
from hlo_frontend.dialect.elementwise import Convert
from hlo_frontend.normalize.rules import normal_rules
from hlo_frontend.normalize.tuples import flatten_tuples_in
from hlo_frontend.source import entry_of
from typeconv import FunctionType, TensorType

_xla = Child()
_xla_by_device_count: dict[int, Child] = {}  # a process cannot change its number of devices
_FEWEST_DEVICES = 8  # so that most modules share one process


class OracleError(Error):
    """XLA gives no result to compare with."""


def run_on_xla(module: Module, inputs: Sequence[Array]) -> list[Array]:
    """The flat results of a module's entry function."""
    module = module.clone()
    entry = entry_of(module)
    # XLA writes fusions and bitcasts into its own dumps, but does not take them back.
    apply_greedily(
        module, RuleSet(rule for rule in normal_rules if _is_mhlo(rule.root)), fold=False
    )
    flatten_tuples_in(module)
    is_dynamic = not all(x.type.is_static for op in module.walk() for x in op.operands)
    grid = grid_of(module)
    try:
        if grid.size > 1:
            return _run_on_devices(module, entry, inputs, grid, is_dynamic)
        _make_main(module, entry, inputs)
        return _xla.call(_execute, str(module), list(inputs), is_dynamic)
    except ChildFailure as failure:
        message, _, notes = failure.diagnostics[0]
        raise OracleError(f"XLA cannot run the module: it {message}", notes=notes) from None


def _run_on_devices(
    module: Module, entry: Func, inputs: Sequence[Array], grid: Grid, is_dynamic: bool
) -> list[Array]:
    is_stacked = grid.leading_size > 1
    _make_main(module, entry, [x[0] for x in inputs] if is_stacked else inputs)
    uses_shardy = prepare_for_devices(module, grid)
    count = max(grid.size, _FEWEST_DEVICES)
    if count not in _xla_by_device_count:
        _xla_by_device_count[count] = Child(partial(make_devices, count))
    arguments = str(module), list(inputs), grid, uses_shardy, is_dynamic
    return _xla_by_device_count[count].call(_execute_on_devices, *arguments)


def _is_mhlo(kind: type) -> bool:
    return getattr(kind, "name", "").startswith("mhlo.")


def _make_main(module: Module, entry: Func, inputs: Sequence[Array]) -> None:
    """XLA runs `main`, and needs the shapes of its arguments to be static."""
    if entry.symbol == "main" and all(type.is_static for type in entry.type.inputs):
        entry.set_attribute("sym_visibility", "public")
        return
    for op in module.walk():
        if isinstance(op, Func):
            op.set_attribute("sym_visibility", "private")
        for key in ("sym_name", "callee"):
            if op.attributes.get(key) == "main":
                op.set_attribute(key, "main.saved")
    body = Region(
        type.with_shape(array.shape) if isinstance(type, TensorType) else type
        for type, array in zip(entry.type.inputs, inputs, strict=True)
    )
    arguments = list(body.args)
    for position, type in enumerate(entry.type.inputs):
        if arguments[position].type is not type:
            body.insert(Convert([arguments[position]], [type]))
            arguments[position] = body.terminator.result
    call = Call(arguments, entry.type.results, {"callee": entry.symbol})
    body.insert(call)
    body.insert(Return(call.results))
    signature = FunctionType(tuple(body.arg_types), entry.type.results)
    module.body.insert(Func((), (), {"sym_name": "main", "function_type": signature}, [body]))


@lru_cache(maxsize=2)  # a check runs one module on several inputs
def _compiled(text: str | bytes, device: Any) -> Any:
    return device.client.compile_and_load(text, [device])


def _execute(text: str, inputs: Sequence[Array], is_dynamic: bool) -> list[Array]:
    import jax
    import jax.extend
    import numpy as np

    from hlo_frontend.importers.jaxlib_bridge import bind_lapack, refine_shapes

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    bind_lapack()
    backend = jax.extend.backend.get_backend("cpu")
    device = backend.devices()[0]
    try:
        program = _compiled(refine_shapes(text) if is_dynamic else text, device)
        return [np.asarray(x) for x in program.execute([jax.device_put(x, device) for x in inputs])]
    except (RuntimeError, ValueError) as error:
        raise OracleError(f"XLA cannot run the module: {str(error).splitlines()[0]}") from None


def _execute_on_devices(
    text: str, inputs: Sequence[Array], grid: Grid, uses_shardy: bool, is_dynamic: bool
) -> list[Array]:
    from hlo_frontend.importers.jaxlib_bridge import bind_lapack, refine_shapes

    bind_lapack()
    try:
        return execute(refine_shapes(text) if is_dynamic else text, inputs, grid, uses_shardy)
    except (RuntimeError, ValueError) as error:
        raise OracleError(f"XLA cannot run the module: {str(error).splitlines()[0]}") from None
