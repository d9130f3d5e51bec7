"""Counts a module's devices, and notes on its ops what normalization would lose."""

import re
from collections.abc import Iterable, Sequence
from math import ceil, prod

from conversion.dialects.builtin import Module
from conversion.dialects.func import CallLike, Func
from conversion.ir import UNIT, Operation, Value
from conversion.ir.attribute_kinds import INT
from conversion.transforms.inline import defined_functions
from hlo_frontend.dialect import distributed as hlo
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.control import GetTupleElement, Tuple
from hlo_frontend.dialect.random import Rng
from hlo_frontend.dialect.sharding import GSPMD_CALLS, TO_SHARES, ManualComputation, Mesh, Placement
from hlo_frontend.sharded.boundaries import (
    OPERAND_SHARDING,
    OWN_SHARDING,
    PER_DEVICE,
    is_boundary_call,
    target_of,
)
from hlo_frontend.sharded.grid import Grid, blaming, check_device_count
from hlo_frontend.sharded.groups import (
    Strategy,
    device_groups,
    is_collective,
    listed_groups,
    strategy_of,
)
from hlo_frontend.sharded.meshes import (
    Meshes,
    frontend_attribute,
    meshes_of,
    read_sharding,
    round_trip_meshes,
    split_list,
)
from hlo_frontend.sharded.tiles import read_tiling
from typeconv import TupleType, Type

_ROUND_TRIP_BODY = "manual_computation_body"
_TILE_SHAPE = re.compile(r"devices=\[(\d+(?:,\d+)*)\]")
_SHARDING_KEYS = "in_shardings", "out_shardings"


def survey(module: Module) -> bool:
    """Gives the module its `DEVICE_GRID` if `hlo-merge-devices` has work in it, and says if so."""
    grid, ops = grid_of(module), module.body.skim()
    if grid.size == 1 and hlo.RAGGED_ALL_TO_ALL not in map(target_of, ops):
        meshes = meshes_of(module)
        for op in (x for x in ops if is_collective(x) and not x.is_dead):
            with blaming(op):
                device_groups(op, grid, meshes)  # it must name no other device
        return False
    module.set_attribute(hlo.DEVICE_GRID, grid.as_attribute())
    symbols = module.symbols()
    for name, text in round_trip_meshes(module).items():
        if name not in symbols:
            module.body.insert(Mesh((), (), {"sym_name": name, "mesh": text}))
    for op in ops:
        if _is_boundary(op):
            op.attributes = op.attributes | _shardings_at(op)
    _mark_per_device_functions(module, ops)
    return True


def _is_boundary(op: Operation) -> bool:
    return isinstance(op, ManualComputation) or is_boundary_call(op)


# Counting


def grid_of(module: Module) -> Grid:
    """The module's devices. A count that it does not declare is the least that its ops need."""
    with blaming(module):
        if hlo.DEVICE_GRID in module.attributes:
            return Grid.from_attribute(module.attributes[hlo.DEVICE_GRID])
    ops = [
        op
        for op in module.body.skim()
        if (is_collective(op) or isinstance(op, hlo.ProcessId) or _is_boundary(op))
        and not op.is_dead
    ]
    if not ops:
        return Grid()
    meshes, needed, manual_counts = meshes_of(module), dict.fromkeys(Strategy, 1), []
    for op in ops:
        with blaming(op):
            if is_collective(op):
                strategy = strategy_of(op)
                needed[strategy] = max(needed[strategy], _ids_needed(op, meshes))
            elif _is_boundary(op):
                manual_counts.append(_partitions_at(op, meshes))
    with blaming(module):
        replicas = _declared(module, "replicas") or max(
            needed[Strategy.CROSS_REPLICA], needed[Strategy.CROSS_REPLICA_AND_PARTITION]
        )
        partitions = _declared(module, "partitions") or max(
            needed[Strategy.CROSS_PARTITION],
            ceil(needed[Strategy.FLATTENED_IDS] / replicas),
            *_tile_counts(module),
        )
        partitions = max([partitions, *manual_counts])
        check_device_count(replicas * partitions)
    grid = Grid(replicas, partitions, leading_size=replicas)
    if manual_counts or any(isinstance(op, Placement) for op in module.body.skim()):
        return grid  # it is yet to be partitioned
    is_partitioned = replicas > 1 or any(_tells_devices_apart(op, grid, meshes) for op in ops)
    return grid._replace(leading_size=grid.size) if is_partitioned else grid


def _declared(module: Module, what: str) -> int | None:
    count = module.attributes.get(f"mhlo.num_{what}")
    try:
        return None if count is None else max(1, INT.decode(count))
    except ValueError:
        raise ValueError(f"needs an integer as its mhlo.num_{what}") from None


def _tile_counts(module: Module) -> list[int]:
    """The number of tiles in each sharding of the module and of its functions' signatures.

    XLA's protos do not count the partitions, but keep those shardings.
    """
    holders = [module.attributes]
    for function in defined_functions(module).values():
        entries = *function.argument_attributes, *function.result_attributes
        holders += (entry.as_dict() for entry in entries)
    texts = (str(x) for holder in holders for key, x in holder.items() if "sharding" in key)
    return [prod(map(int, x.split(","))) for text in texts for x in _TILE_SHAPE.findall(text)]


def _tells_devices_apart(op: Operation, grid: Grid, meshes: Meshes) -> bool:
    """Whether the op shows that the module is already partitioned.

    Groups of one do not: JAX leaves those of a `shard_map` over axes of size 1.
    """
    if not is_collective(op):
        return isinstance(op, hlo.PartitionId)
    with blaming(op):
        groups = device_groups(op, grid, meshes)
    return len(groups) not in (0, grid.size) or any(len(set(group)) > 1 for group in groups)


def _ids_needed(op: Operation, meshes: Meshes) -> int:
    """How many ids a collective needs.

    One that lists no group covers all devices, and only its shapes may tell how many those are.
    """
    if listed := listed_groups(op, meshes):
        return 1 + max(map(max, listed))
    if isinstance(op, hlo.AnyAllToAll):
        return op.group_size
    is_one_count = strategy_of(op) is not Strategy.CROSS_REPLICA_AND_PARTITION
    if is_one_count and isinstance(op, hlo.AllGather | hlo.ReduceScatter):
        small, large = sorted(x.type.shape[op.axis] for x in (op.inputs[0], op.result))
        return large // small if small > 0 else 1
    return 1


def _partitions_at(op: Operation, meshes: Meshes) -> int:
    attributes = _shardings_at(op)
    if target_of(op) in GSPMD_CALLS:
        texts = (str(x) for x in (*attributes.values(), op.attributes.get(OWN_SHARDING)) if x)
        return max((len(read_tiling(text, 1).devices) for text in texts), default=1)
    texts = (text for key in _SHARDING_KEYS for text in split_list(attributes.get(key, "")))
    return max((len(read_sharding(text, meshes).mesh.device_ids) for text in texts), default=1)


# Notes on ops


def _shardings_at(op: Operation) -> dict[str, str]:
    """The attributes that `boundaries` reads. Tokens will vanish, so their shardings go."""
    if target_of(op) in GSPMD_CALLS:
        found = _gspmd_sharding(op.operands[0]) if op.operands else None
        return {OPERAND_SHARDING: found} if found else {}
    given = op.attributes if isinstance(op, ManualComputation) else _round_trip_attributes(op)
    noted = {"manual_axes": given.get("manual_axes", "")}
    for key, types in zip(_SHARDING_KEYS, (op.operand_types, op.result_types), strict=True):
        texts, leaves = split_list(given.get(key) or ""), _leaves(types)
        if len(texts) == len(leaves):
            texts = [x for x, type in zip(texts, leaves, strict=True) if type not in hlo.TOKENS]
        noted[key] = ", ".join(texts)
    return noted


def _leaves(types: Iterable[Type]) -> list[Type]:
    return [y for x in types for y in (_leaves(x.members) if isinstance(x, TupleType) else [x])]


def _gspmd_sharding(value: Value) -> str | None:
    sharding = None
    if value.producer is not None:
        sharding = value.producer.attributes.get(OWN_SHARDING)
    else:
        for function in value.users[0].ancestors():
            if isinstance(function, Func):
                for arg, entry in zip(
                    function.body.args, function.argument_attributes, strict=False
                ):
                    sharding = entry.as_dict().get(OWN_SHARDING) if arg is value else sharding
    return sharding if isinstance(sharding, str) else None


def _round_trip_attributes(op: Operation) -> dict[str, str]:
    """Shardy's attributes for a boundary call that has been through HLO.

    Older releases have them on the call of the body, and not on the custom calls around it.
    """
    is_entry = target_of(op) in TO_SHARES
    holders, found = [op, *_calls_beside(op, after=is_entry)], {}
    for key, brackets in ("manual_axes", "{}"), (_SHARDING_KEYS[not is_entry], "[]"):
        texts = (frontend_attribute(holder, f"xla.sdy.{key}") for holder in holders)
        text = next(filter(None, texts), "")
        found[key] = text.partition(brackets[0])[2].rpartition(brackets[1])[0]
    return found


def _calls_beside(op: Operation, *, after: bool) -> list[CallLike]:
    """The calls that read the op's results, or that give its operands, also through tuples."""
    users = (user for result in op.results for user in result.users)
    calls: list[CallLike] = []
    for other in users if after else (operand.producer for operand in op.operands):
        if isinstance(other, CallLike):
            calls.append(other)
        elif isinstance(other, Tuple | GetTupleElement):
            calls += _calls_beside(other, after=after)
    return calls


def _mark_per_device_functions(module: Module, ops: Sequence[Operation]) -> None:
    """Marks the ops in functions that each device runs for itself, since inlining hides that."""
    functions = defined_functions(module)
    pending = [name for name in functions if _ROUND_TRIP_BODY in name]
    entries = (op for op in ops if target_of(op) in TO_SHARES)
    pending += (call.callee for op in entries for call in _calls_beside(op, after=True))
    while pending:
        if (function := functions.pop(pending.pop(), None)) is not None:
            for op in function.body.skim():
                if isinstance(op, CallLike):
                    pending.append(op.callee)
                elif isinstance(op, CustomCall | Rng | ManualComputation):
                    op.set_attribute(PER_DEVICE, UNIT)
