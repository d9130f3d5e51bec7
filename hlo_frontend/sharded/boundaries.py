"""Where whole tensors become the shares of devices, and back: which device holds which tile.

A manual computation has both sides of the boundary. GSPMD, and Shardy on a round trip through HLO,
have a custom call for each side. The survey gives those calls the attributes that are read here.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from conversion.ir import Operation
from hlo_frontend.dialect.calls import CustomCall
from hlo_frontend.dialect.sharding import GSPMD_CALLS, TO_SHARES, TO_WHOLE
from hlo_frontend.sharded.meshes import Axis, Meshes, Sharding, read_axes, read_sharding, split_list
from hlo_frontend.sharded.tiles import Tiling, read_tiling

OWN_SHARDING = "mhlo.sharding"
OPERAND_SHARDING = "xla.operand_sharding"
PER_DEVICE = "xla.per_device"
"""Marks an op of a function that each device calls for itself."""


class Share(NamedTuple):
    """What one partition holds of a tensor."""

    tile: tuple[int, ...]
    term: Hashable  # of an unreduced tensor; the same for every partition otherwise
    team: Hashable  # the partitions that hold one whole tensor between them


class Layout(NamedTuple):
    counts: Sequence[int]  # of the tiles along each dimension
    shares: Sequence[Share]  # by partition
    reduction: str = "sum"
    may_pad: bool = False


def target_of(op: Operation) -> str:
    return op.target if isinstance(op, CustomCall) else ""


def is_boundary_call(op: Operation) -> bool:
    return target_of(op) in TO_SHARES or target_of(op) in TO_WHOLE


def is_marked_per_device(op: Operation) -> bool:
    sharding = op.attributes.get(OWN_SHARDING)
    if PER_DEVICE in op.attributes or not isinstance(sharding, str):
        return PER_DEVICE in op.attributes
    return "manual" in sharding.partition("metadata")[0] or sharding == "\x08\x04"  # as a message


def _shardings_of(op: Operation, key: str, meshes: Meshes) -> list[Sharding]:
    return [read_sharding(text, meshes) for text in split_list(op.attributes.get(key) or "")]


def _tilings_of(op: Operation, partitions: int) -> tuple[Tiling, Tiling]:
    """The shardings of the whole tensor and of the share, at one of GSPMD's calls."""
    whole, share = (op.attributes.get(key) for key in (OPERAND_SHARDING, OWN_SHARDING))
    if target_of(op) in TO_WHOLE:
        whole, share = share, whole
    whole_tiling = read_tiling(str(whole or "{replicated}"), partitions)
    return whole_tiling, read_tiling(str(share or "{manual}"), partitions)


def layouts_of(
    op: Operation, key: str, partitions: int, meshes: Meshes, nested: bool
) -> list[Layout]:
    """The layout of each operand for the key `in_shardings`, or result for `out_shardings`."""
    values = op.operands if key == "in_shardings" else op.results
    if target_of(op) in GSPMD_CALLS:
        layouts = [_tiled(*_tilings_of(op, partitions), x.type.rank) for x in values[:1]]
    else:
        manual = {axis.name for axis in read_axes(op.attributes.get("manual_axes", ""))}
        layouts = [_sharded(x, manual, partitions, nested) for x in _shardings_of(op, key, meshes)]
    if len(layouts) != len(values):
        raise ValueError(f"has {len(layouts)} {key} for {len(values)} tensors")
    for layout, value in zip(layouts, values, strict=True):
        if len(layout.counts) != value.type.rank:
            raise ValueError(f"has a sharding of rank {len(layout.counts)} for {value.type}")
        if len(layout.shares) != partitions:
            problem = f"has a sharding for {len(layout.shares)} of the {partitions} partitions"
            raise ValueError(problem)
    return layouts


def _tiled(whole: Tiling, share: Tiling, rank: int) -> Layout:
    """The layout at one of GSPMD's calls.

    Where the share is still tiled, that part of the split is automatic, and so is not made.
    """
    outer, inner = whole.counts or [1] * rank, share.counts or [1] * rank
    if len(outer) != len(inner) or any(n % k for n, k in zip(outer, inner, strict=True)):
        raise ValueError("has shardings of a tensor and of its share that do not fit each other")

    def share_at(place: Sequence[int]) -> Share:
        tile = (i // k for i, k in zip(place if whole.counts else [0] * rank, inner, strict=False))
        return Share(
            tuple(tile), whole.subgroup("unreduced", place), whole.subgroup("manual", place)
        )

    shares = [share_at(place) for _, place in sorted(whole.places().items())]
    return Layout([n // k for n, k in zip(outer, inner, strict=True)], shares, may_pad=True)


def _sharded(sharding: Sharding, manual: set[str], partitions: int, nested: bool) -> Layout:
    """The layout of a Shardy sharding.

    Only the manual axes split a tensor; along the others, each device has all of it.
    """
    mesh = sharding.mesh
    if len(mesh.device_ids) == 1:  # an empty mesh stands for any other
        whole = (0,) * len(sharding.dimensions)
        shares = [Share(whole, 0, device if nested else 0) for device in range(partitions)]
        return Layout([1] * len(whole), shares)
    splitting = [[axis for axis in axes if axis.name in manual] for axes in sharding.dimensions]
    if any(
        own != axes[: len(own)] for own, axes in zip(splitting, sharding.dimensions, strict=True)
    ):
        raise ValueError("has a sharding in which a free axis comes before a manual one")
    unreduced = [axis for axis in sharding.unreduced if axis.name in manual]
    mesh.groups_along([axis for axes in (*splitting, unreduced) for axis in axes])  # no overlap
    manual_axes = [Axis(name) for name in manual]
    shares = [
        Share(
            tuple(mesh.index_along(axes, device) for axes in splitting),
            mesh.index_along(unreduced, device),
            mesh.place_across(manual_axes, device) if nested else 0,
        )
        for device in sorted(mesh.device_ids)
    ]
    return Layout(list(map(mesh.size_along, splitting)), shares, sharding.reduction)
