"""Which devices take part in a collective together, by the specification's four strategies."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any

from conversion.ir import DenseElements, DictAttr, OpaqueAttr, Operation
from hlo_frontend.dialect import distributed as hlo
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.sharded.grid import Grid
from hlo_frontend.sharded.meshes import Meshes, read_axes, read_mesh, split_list

Groups = Sequence[Sequence[int]]


class Strategy(Enum):
    """What the ids that an op lists stand for."""

    CROSS_REPLICA = auto()
    CROSS_PARTITION = auto()
    CROSS_REPLICA_AND_PARTITION = auto()
    FLATTENED_IDS = auto()


def is_collective(op: Operation) -> bool:
    if isinstance(op, CustomCall):
        return op.target == hlo.RAGGED_ALL_TO_ALL
    return isinstance(op, hlo.Collective)


def _options(op: Operation) -> Mapping[str, Any]:
    """A collective's attributes or, for a custom call, its backend config."""
    if not isinstance(op, CustomCall):
        return op.attributes
    config = op.attributes.get("mhlo.backend_config", op.attributes.get("backend_config"))
    return config.as_dict() if isinstance(config, DictAttr) else {}


def strategy_of(op: Operation) -> Strategy:
    options = _options(op)
    if options.get("use_global_device_ids"):
        return Strategy.FLATTENED_IDS
    if hlo.channel_in(options) <= 0:
        return Strategy.CROSS_REPLICA
    if isinstance(op, hlo.Combining | hlo.AllGather):
        return Strategy.CROSS_REPLICA_AND_PARTITION
    return Strategy.CROSS_PARTITION


def listed_groups(op: Operation, meshes: Meshes) -> Groups:
    """The groups of ids that the op lists. For a permutation, each is a source and its target."""
    if isinstance(op, hlo.CollectivePermute):
        return op.pairs
    match _options(op).get("replica_groups"):
        case DenseElements() as table:
            return hlo.rows_of(table)
        case OpaqueAttr(_, str(body)):
            entries = (entry.partition("=") for entry in split_list(body))
            fields = {key.strip(): text.strip() for key, _, text in entries}
            if fields.keys() == {"mesh", "axes"}:
                return read_mesh(fields["mesh"], meshes).groups_along(read_axes(fields["axes"]))
    raise ValueError("needs replica groups: a table, or a mesh and some of its axes")


def device_groups(op: Operation, grid: Grid, meshes: Meshes) -> Groups:
    strategy, width = strategy_of(op), grid.partitions
    count, what = {
        Strategy.CROSS_PARTITION: (grid.partitions, "partition"),
        Strategy.FLATTENED_IDS: (grid.size, "device"),
    }.get(strategy, (grid.replicas, "replica"))
    listed = listed_groups(op, meshes)
    if not listed and not isinstance(op, hlo.CollectivePermute):
        listed = [range(count)]
    ids = {x for group in listed for x in group}
    if strays := ids.difference(range(count)):
        raise ValueError(f"names {what} {min(strays)}, but the module has {count}")
    if len(ids) < count and not isinstance(op, hlo.CollectivePermute | hlo.CollectiveBroadcast):
        raise ValueError(f"has no group for {what} {min(set(range(count)) - ids)}")
    match strategy:
        case Strategy.CROSS_REPLICA:
            return [[r * width + p for r in group] for group in listed for p in range(width)]
        case Strategy.CROSS_PARTITION:
            return [[r * width + p for p in x] for x in listed for r in range(grid.replicas)]
        case Strategy.CROSS_REPLICA_AND_PARTITION:
            return [[r * width + p for p in range(width) for r in group] for group in listed]
    return listed
