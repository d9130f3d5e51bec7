"""Goes through a function op by op, and emits what all the devices do for each."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial

from conversion.ir import Operation, Region, Value
from hlo_frontend.dialect.control import Branching, While
from hlo_frontend.dialect.distributed import CollectivePermute, ProcessId
from hlo_frontend.dialect.sharding import GSPMD_CALLS, TO_SHARES, TO_WHOLE, ManualComputation
from hlo_frontend.sharded import collectives, shares
from hlo_frontend.sharded.boundaries import (
    PER_DEVICE,
    Layout,
    Share,
    is_boundary_call,
    is_marked_per_device,
    layouts_of,
    target_of,
)
from hlo_frontend.sharded.control import ByDevice, LoopMerger, discard, merge_branches
from hlo_frontend.sharded.copies import Copies
from hlo_frontend.sharded.grid import blaming
from hlo_frontend.sharded.groups import Groups, device_groups, is_collective
from hlo_frontend.sharded.meshes import Meshes


def _involves_devices(op: Operation) -> bool:
    return is_collective(op) or isinstance(op, ManualComputation) or is_boundary_call(op)


class Lockstep:
    """Emits the work of all devices, op by op.

    In each method, `per_device` says that the op is in code which each device runs for itself.
    """

    def __init__(self, body: Region, copies: Copies, meshes: Meshes) -> None:
        self._copies, self._b, self._grid, self._meshes = copies, copies.b, copies.grid, meshes
        self._loops = LoopMerger(copies)
        joint = [op for op in body.skim() if _involves_devices(op)]
        self._joint = {x for op in joint for x in (op, *op.ancestors())}  # cannot be copied whole
        self._local: set[Value] = set()  # per-device values, for code with no region of its own
        self._known_groups: dict[Operation, dict[int, Sequence[int]]] = {}
        self._known_layouts: dict[Hashable, list[Layout]] = {}

    def run(self, region: Region, *, per_device: bool) -> None:
        for op in region.body():
            self._b.location = op.location
            with blaming(op):
                self._op(op, per_device)

    def _op(self, op: Operation, per_device: bool) -> None:
        if is_boundary_call(op):
            return self._boundary_call(op, per_device or PER_DEVICE in op.attributes)
        reads = _reads(op)
        per_device = per_device or not self._local.isdisjoint(reads)
        if op not in self._joint:
            inner = op.skim()
            per_device |= any(is_marked_per_device(x) or isinstance(x, ProcessId) for x in inner)
            self._copies.copy_whole(op, reads, per_device=per_device)
        elif isinstance(op, ManualComputation):
            self._manual_computation(op, per_device or PER_DEVICE in op.attributes)
        elif isinstance(op, CollectivePermute):
            self._permute(op)
        elif is_collective(op):
            self._collective(op)
        elif isinstance(op, While | Branching):
            self._control_flow(op, per_device)
        else:
            raise ValueError("has a collective in its region; only a loop or a branch may have one")
        if per_device:
            self._local.update(op.results)
        return None

    def _define(self, values: Sequence[Value], copies: ByDevice) -> None:
        for value, each in zip(values, copies, strict=True):
            self._copies[value] = [self._b.as_declared(x, value.type) for x in each]

    # Collectives

    def _groups(self, op: Operation) -> Groups:
        """The op's groups that hold a current device. A pair counts as the group of its target."""
        if op not in self._known_groups:
            groups = device_groups(op, self._grid, self._meshes)
            first = isinstance(op, CollectivePermute)
            self._known_groups[op] = {x: group for group in groups for x in group[first:]}
        known = self._known_groups[op]
        return list({id(known[x]): known[x] for x in self._copies.devices if x in known}.values())

    def _collective(self, op: Operation) -> None:
        copies = self._copies
        received: dict[int, Sequence[Value]] = {}
        exchanged: dict[Hashable, collectives.ByMember] = {}
        captures = _reads(op)[len(op.operands) :]
        for group in self._groups(op):
            operands = tuple(tuple(copies.on(member, x) for member in group) for x in op.operands)
            mapping = {x: copies.on(group[0], x) for x in captures}
            if (key := (operands, *mapping.values())) not in exchanged:
                body = op.regions[0].clone(mapping) if op.regions else None
                exchanged[key] = collectives.exchange(self._b, op, operands, body)
                if body is not None:
                    discard(body)
            received.update(zip(group, zip(*exchanged[key], strict=True), strict=True))
        self._define_received(op, received)

    def _permute(self, op: CollectivePermute) -> None:
        on, pairs = self._copies.on, self._groups(op)
        self._define_received(op, {to: [on(source, x) for x in op.inputs] for source, to in pairs})

    def _define_received(self, op: Operation, received: Mapping[int, Sequence[Value]]) -> None:
        """A device that receives nothing gets zeros."""
        copies = self._copies
        rows = (
            received.get(device)
            or [self._b.zeros_like(copies.on(device, x)) for x in op.operands[: len(op.results)]]
            for device in copies.devices
        )
        self._define(op.results, list(zip(*rows, strict=True)))

    # Boundaries

    def _layouts(self, op: Operation, side: str, nested: bool) -> list[Layout]:
        if (key := (op, side, nested)) not in self._known_layouts:
            partitions = self._grid.partitions
            self._known_layouts[key] = layouts_of(op, side, partitions, self._meshes, nested)
        return self._known_layouts[key]

    def _share(self, layout: Layout, device: int) -> Share:
        return layout.shares[device % self._grid.partitions]

    def _teams(self, layout: Layout) -> Groups:
        teams: dict[Hashable, list[int]] = {}
        for device in self._copies.devices:
            key = device // self._grid.partitions, self._share(layout, device).team
            teams.setdefault(key, []).append(device)
        return list(teams.values())

    def _enter(self, op: Operation, parts: Sequence[Value]) -> None:
        copies, layouts = self._copies, self._layouts(op, "in_shardings", nested=False)
        if len(parts) != len(layouts):
            raise ValueError(f"makes {len(parts)} shares of {len(layouts)} tensors")
        for whole, part, layout in zip(op.operands, parts, layouts, strict=True):
            own = [self._share(layout, device) for device in copies.devices]
            self._define([part], [shares.cut(self._b, copies[whole], own, layout)])

    def _leave(self, op: Operation, parts: Sequence[Value], nested: bool) -> None:
        copies, layouts = self._copies, self._layouts(op, "out_shardings", nested)
        if len(parts) != len(layouts):
            raise ValueError(f"makes {len(layouts)} tensors of {len(parts)} shares")
        for whole, part, layout in zip(op.results, parts, layouts, strict=True):
            wholes: dict[int, Value] = {}
            for team in self._teams(layout):
                held, own = (
                    [copies.on(x, part) for x in team],
                    [self._share(layout, x) for x in team],
                )
                wholes |= dict.fromkeys(
                    team, shares.assemble(self._b, held, own, layout, whole.type)
                )
            copies[whole] = [wholes[device] for device in copies.devices]

    def _manual_computation(self, op: ManualComputation, nested: bool) -> None:
        self._enter(op, op.body.args)
        self.run(op.body, per_device=nested or bool(op.manual_axes.strip()))
        self._b.location = op.location
        self._leave(op, op.body.yielded, nested)

    def _boundary_call(self, op: Operation, nested: bool) -> None:
        if target_of(op) in TO_SHARES:
            self._enter(op, op.results)
        else:
            self._leave(op, op.operands, nested)
            if not (is_marked_per_device(op) if target_of(op) in GSPMD_CALLS else nested):
                return
        self._local.update(op.results)

    # Loops and branches

    def _control_flow(self, op: While | Branching, per_device: bool) -> None:
        """Emits one loop or branch if all devices are sure to agree, else one for each island."""
        copies, run = self._copies, partial(self.run, per_device=per_device)

        def merged(may_check: bool) -> ByDevice | None:
            if isinstance(op, While):
                return self._loops.merge(op, run, may_check=may_check)
            if not may_check and len(set(copies[op.selector])) > 1:
                return None
            quiet = [i for i, x in enumerate(op.branches) if self._joint.isdisjoint(x)]
            return merge_branches(
                copies, op, run, quiet, lambda: self._apart(op, quiet, per_device)
            )

        islands = self._islands(op, per_device)
        results = merged(may_check=len(islands) == 1)
        if results is None:
            found: list[dict[int, Value]] = [{} for _ in op.results]
            for island in islands:
                with copies.among(island):
                    for by_device, values in zip(found, merged(may_check=True) or (), strict=True):
                        by_device.update(zip(island, values, strict=True))
            results = [[by_device[x] for x in copies.devices] for by_device in found]
        self._define(op.results, results)

    def _apart(self, op: Branching, quiet: Sequence[int], per_device: bool) -> ByDevice:
        """Each device's own choice among the branches that hold no collective."""
        branches = [
            op.branches[i if i in quiet else quiet[0]].clone() for i in range(len(op.branches))
        ]
        choice = type(op)(op.operands, op.result_types, {}, branches, op.location)
        self._op(choice, per_device)
        choice.erase()
        return [self._copies[x] for x in choice.results]

    def _islands(self, op: Operation, per_device: bool) -> Groups:
        """Partitions the devices into the smallest sets that exchange no data inside the op."""
        island_of = {device: [device] for device in self._copies.devices}
        for first, *others in self._links(op, per_device):
            for other in others:
                small, large = sorted((island_of[first], island_of[other]), key=len)
                if small is not large:
                    large += small
                    island_of.update(dict.fromkeys(small, large))
        return sorted(map(sorted, {id(x): x for x in island_of.values()}.values()))

    def _links(self, outer: Operation, per_device: bool) -> Iterator[Sequence[int]]:
        for op in filter(self._joint.__contains__, outer.skim()):
            with blaming(op):
                if is_collective(op):
                    yield from self._groups(op)
                elif isinstance(op, ManualComputation) or target_of(op) in TO_WHOLE:
                    nested = per_device or PER_DEVICE in op.attributes
                    for layout in self._layouts(op, "out_shardings", nested):
                        yield from self._teams(layout)


def _reads(op: Operation) -> list[Value]:
    return [*op.operands, *(x for region in op.stored_regions for x in region.captures())]
