"""Gives each public function the body, and if need be the signature, of all its devices at once."""

from collections.abc import Sequence

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func, Return
from conversion.ir import DictAttr, Error, Region, Value
from conversion.ir.redundancy import eliminate_dead_code
from conversion.rewrite.signatures import ORIGINAL_TYPE
from conversion.transforms.inline import MAX_INLINED_OPS, defined_functions
from hlo_frontend.dialect.distributed import DEVICE_GRID
from hlo_frontend.dialect.sharding import Mesh
from hlo_frontend.sharded.copies import Copies
from hlo_frontend.sharded.emitter import Emitter
from hlo_frontend.sharded.grid import Grid, blaming
from hlo_frontend.sharded.lockstep import Lockstep
from hlo_frontend.sharded.meshes import Meshes, meshes_of
from hlo_frontend.sharded.survey import grid_of
from typeconv import FunctionType, Type


def merge_functions(module: Module) -> None:
    grid, meshes = grid_of(module), meshes_of(module)
    for function in defined_functions(module).values():
        if function.is_public:
            with blaming(function):
                _merge(function, grid, meshes)
    for op in module.body:
        if isinstance(op, Mesh):
            op.erase()
    del module.attributes[DEVICE_GRID]


def _merge(function: Func, grid: Grid, meshes: Meshes) -> None:
    old = function.body
    if (count := len(old.skim())) * grid.size > MAX_INLINED_OPS:
        raise ValueError(
            f"has {count:,} ops for each of {grid.size:,} devices, "
            f"which is past the limit of {MAX_INLINED_OPS:,} in all"
        )
    inputs, results = (
        tuple(grid.with_leading_axis(type) for type in types)
        for types in (function.type.inputs, function.type.results)
    )
    b = Emitter(body := Region(inputs))
    b.location, copies = function.location, Copies(grid, b)
    span = grid.size // grid.leading_size  # consecutive devices that share their arguments
    for arg, given in zip(old.args, body.args, strict=True):
        rows = b.unstack(given) if grid.leading_size > 1 else [given]
        copies[arg] = [rows[device // span] for device in copies.devices]
    Lockstep(old, copies, meshes).run(old, per_device=grid.is_partitioned)
    b.location = old.terminator.location
    b.insert(Return([_returned(b, copies[x], span) for x in old.yielded]))
    eliminate_dead_code(body)
    function.set_regions([body])
    function.set_attribute("function_type", FunctionType(inputs, results))
    for key in function.attributes.keys() & {"arg_attrs", "res_attrs"}:
        function.set_attribute(
            key, tuple(_with_device_axis(x, grid) for x in function.attributes[key])
        )


def _returned(b: Emitter, copies: Sequence[Value], span: int) -> Value:
    rows = copies[::span]
    if any(x is not rows[device // span] for device, x in enumerate(copies)):
        raise Error(
            "a result differs between partitions, though the arguments are whole tensors",
            b.location,
            ["move each collective and partition_id into a manual computation"],
        )
    return b.stack(rows) if len(rows) > 1 else rows[0]


def _with_device_axis(attributes: DictAttr, grid: Grid) -> DictAttr:
    """Adds the leading axis of devices to the caller's type that normalization has noted."""
    entries = attributes.as_dict()
    if isinstance(type := entries.get(ORIGINAL_TYPE), Type):
        entries[ORIGINAL_TYPE] = grid.with_leading_axis(type)
    return DictAttr.of(entries)
