"""Runs a module on as many of XLA's virtual CPU devices as it is for."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from operator import mul
from typing import Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func, Return
from conversion.ir import DictAttr, OpaqueAttr, Region
from conversion.ir.attribute_kinds import INT32
from conversion.runtime.arrays import Array
from hlo_frontend.dialect import sharding
from hlo_frontend.dialect.distributed import DEVICE_GRID
from hlo_frontend.sharded.boundaries import OWN_SHARDING, target_of
from hlo_frontend.sharded.emitter import Emitter
from hlo_frontend.sharded.grid import Grid
from typeconv import FunctionType, Type


def prepare_for_devices(module: Module, grid: Grid) -> bool:
    """Makes the module one that XLA can partition. Says whether by Shardy, or else by GSPMD."""
    main = module.symbols()["main"]
    assert isinstance(main, Func)
    module.attributes.pop(DEVICE_GRID, None)
    module.set_attribute("mhlo.num_replicas", INT32.encode(grid.replicas))
    module.set_attribute("mhlo.num_partitions", INT32.encode(grid.partitions))
    ops = module.walk()
    uses_shardy = not any(target_of(op) in sharding.GSPMD_CALLS for op in ops)
    if uses_shardy:  # it chooses their shardings anew. GSPMD may split an argument by its own
        for key in ("arg_attrs", "res_attrs"):
            main.attributes.pop(key, None)
    if grid.is_partitioned:
        for op in ops:
            op.attributes.pop(OWN_SHARDING, None)
        for key in ("mhlo.spmd_parameters_shardings", "mhlo.spmd_output_sharding"):
            module.attributes.pop(key, None)
        _make_manual(main, grid.partitions)
    if grid.replicas > 1 and grid.partitions > 1:  # jaxlib aborts on a tiled result of a replica
        results = (_replicated(type, grid, uses_shardy) for type in main.type.results)
        main.set_attribute("res_attrs", tuple(results))
    return uses_shardy and grid.partitions > 1


def _mesh(partitions: int) -> str:
    return f'mesh<["p"={partitions}]>'


def _replicated(type: Type, grid: Grid, uses_shardy: bool) -> DictAttr:
    if not uses_shardy:
        return DictAttr.of({OWN_SHARDING: "{replicated}"})
    text = f"{_mesh(grid.partitions)}, [{', '.join(['{}'] * type.rank)}]"
    return DictAttr.of({"sdy.sharding": OpaqueAttr("#sdy.sharding", text)})


def _make_manual(main: Func, partitions: int) -> None:
    """XLA partitions whatever it is given, but for the body of a manual computation."""

    def stacked(types: Sequence[Type], size: int) -> tuple[Type, ...]:
        return tuple(type.with_shape((size, *type.shape)) for type in types)

    def shardings(types: Sequence[Type]) -> str:
        return ", ".join(f'<{_mesh(partitions)}, [{{"p"}}{", {}" * type.rank}]>' for type in types)

    inputs, results = main.type.inputs, main.type.results
    b = Emitter(inner := Region(stacked(inputs, 1)))
    mapping = {x: b.unstack(y)[0] for x, y in zip(main.body.args, inner.args, strict=True)}
    for op in main.body.body():
        b.insert(op.clone(mapping))
    b.insert(sharding.Return([b.stack([mapping[x]]) for x in main.body.yielded]))
    signature = FunctionType(stacked(inputs, partitions), stacked(results, partitions))
    sides = {"in_shardings": shardings(inputs), "out_shardings": shardings(results)}
    b = Emitter(outer := Region(signature.inputs))
    attributes = sides | {"manual_axes": '"p"'}
    manual = b.insert(
        sharding.ManualComputation(outer.args, signature.results, attributes, [inner])
    )
    b.insert(Return(manual.results))
    main.set_regions([outer])
    main.set_attribute("function_type", signature)


def make_devices(count: int) -> None:
    """For a new process, before XLA has started."""
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", count)


@lru_cache(maxsize=2)  # a check runs one module on several inputs
def _compiled(text: str | bytes, grid: Grid, uses_shardy: bool) -> Any:
    import jax
    import jax.extend
    import numpy as np

    devices = jax.devices()[: grid.size]
    assignment = np.reshape([device.id for device in devices], (grid.replicas, grid.partitions))
    options = jax.extend.backend.get_compile_options(grid.replicas, grid.partitions, assignment)
    build = options.executable_build_options
    build.use_spmd_partitioning, build.use_shardy_partitioner = grid.partitions > 1, uses_shardy
    return devices[0].client.compile_and_load(text, devices, options)


def execute(
    text: str | bytes, inputs: Sequence[Array], grid: Grid, uses_shardy: bool
) -> list[Array]:
    """`inputs` and the results are those of the merged program."""
    import jax
    import numpy as np

    program, devices = _compiled(text, grid, uses_shardy), jax.devices()[: grid.size]
    everywhere = jax.NamedSharding(jax.sharding.Mesh(devices, "all"), jax.P())
    by_replica = (grid.replicas, grid.partitions) if grid.is_partitioned else (grid.replicas,)

    def placed(x: Array, sharding: Any) -> Any:
        """JAX takes the parts for copies of one array, and hands each to its device."""
        wholes = x.reshape(*by_replica, *x.shape[grid.leading_size > 1 :])
        tiles = _tiles(sharding, wholes.shape[1:], grid)
        parts = jax.device_put([whole[tile] for whole in wholes for tile in tiles], devices)
        return jax.make_array_from_single_device_arrays(parts[0].shape, everywhere, parts)

    def collected(parts: Sequence[Any], sharding: Any) -> Array:
        counts = (sharding and sharding.tile_assignment_dimensions) or repeat(1)
        shape = tuple(map(mul, parts[0].shape, counts))
        wholes, tiles = (
            np.empty((grid.replicas, *shape), parts[0].dtype),
            _tiles(sharding, shape, grid),
        )
        for device in reversed(range(grid.size)):  # of equal tiles, the first device's counts
            replica, partition = divmod(device, grid.partitions)
            wholes[replica, ...][tiles[partition]] = np.asarray(parts[device])
        if grid.leading_size == 1:
            return np.asarray(wholes[0])
        return wholes.reshape(grid.leading_size, *shape[grid.is_partitioned :])

    arguments = list(map(placed, inputs, program.get_parameter_shardings() or repeat(None)))
    results = program.execute_sharded(arguments).disassemble_into_single_device_arrays()
    return list(map(collected, results, program.get_output_shardings() or repeat(None)))


def _tiles(sharding: Any, shape: tuple[int, ...], grid: Grid) -> list[tuple[slice, ...]]:
    """What each partition holds of an array, by the sharding that XLA has chosen."""
    import jax
    from jax.extend.sharding import GSPMDSharding

    if sharding is None or not sharding.tile_assignment_dimensions:
        return [()] * grid.partitions
    devices = jax.devices()[: grid.partitions]
    indices = GSPMDSharding(devices, sharding).devices_indices_map(shape)
    return [indices[device] for device in devices]
