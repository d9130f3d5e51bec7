"""Reads GSPMD's shardings: XLA's text, or the bytes of its `OpSharding` message."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

from hlo_frontend.sharded.grid import check_device_count
from hlo_frontend.sharded.meshes import Mesh, read_axes, read_mesh, split_list

_LIST = r"([\d,]+)"
_TILED = re.compile(
    rf"devices=\[{_LIST}\](?:<=\[{_LIST}\](?:T\({_LIST}\))?|{_LIST})"
    r"(?:(last_tile_dim_replicate)|last_tile_dims=\{([a-z,]*)\})?"
)
HLO_MESH = r"mesh(\[[^]]*\])(?:,\s*device_ids=\(((?:[^()]|\([^()]*\))*)\))?"
"""Matches a mesh in HLO text. Its two groups are the arguments of `read_hlo_mesh`."""

_NAMED = re.compile(rf"{HLO_MESH},\[([^]]*)\]((?:,(?:replicated|manual|unreduced)=\{{[^}}]*\}})*)")
_UNTILED = re.compile(r"(?:mesh\[[^]]*\],)?(replicated|maximal|manual|unreduced)(?:device=\d+)?")
_REMARKS = re.compile(r"\s|metadata=.*|shard_(?:as|like) \d+", re.DOTALL)

# The members of `OpSharding.Type`, and the numbers of the message's fields.
_KINDS = {0: "replicated", 1: "maximal", 3: "tiled", 4: "manual", 6: "unreduced"}
_KIND, _SHAPE, _DEVICES, _REPLICATE_LAST, _LAST_KINDS, _IOTA_SHAPE, _IOTA_ORDER = (
    1,
    3,
    4,
    6,
    8,
    9,
    10,
)


class Tiling(NamedTuple):
    """An array of devices, with an axis for each dimension of a tensor and each subgroup."""

    shape: Sequence[int]
    devices: Sequence[int]  # in row-major order
    subgroups: Sequence[str]  # what the last axes mean: replicated, manual or unreduced

    @property
    def counts(self) -> Sequence[int]:
        """How many tiles each dimension has. There are no counts if the tensor is not tiled."""
        return self.shape[: len(self.shape) - len(self.subgroups)]

    def places(self) -> dict[int, tuple[int, ...]]:
        return dict(zip(self.devices, product(*map(range, self.shape)), strict=True))

    def subgroup(self, kind: str, place: Sequence[int]) -> tuple[int, ...]:
        pairs = zip(self.subgroups, place[len(self.counts) :], strict=True)
        return tuple(index for own, index in pairs if own == kind)


def read_tiling(text: str, device_count: int) -> Tiling:
    """Parses a GSPMD sharding. One that lists no devices covers all `device_count` of them."""
    tiling = _from_text(text, device_count) if text[:1] == "{" else _from_bytes(text, device_count)
    if (
        tiling is None
        or len(tiling.devices) != prod(tiling.shape)
        or sorted(tiling.devices) != list(range(len(tiling.devices) or 1))
        or len(tiling.subgroups) > len(tiling.shape)
        or not {"replicated", "maximal", "manual", "unreduced"}.issuperset(tiling.subgroups)
    ):
        raise ValueError(f"has the sharding {text!r}, which is not an assignment of tiles")
    check_device_count(len(tiling.devices))
    return tiling


def _from_text(text: str, device_count: int) -> Tiling | None:
    text = _REMARKS.sub("", text[1:-1])
    if named := _NAMED.fullmatch(text.replace("'", '"')):
        return _from_axes(*named.groups())
    if untiled := _UNTILED.fullmatch(text):
        return Tiling([device_count], range(device_count), [untiled[1]])
    if not (tiled := _TILED.fullmatch(text)):
        return None
    shape, iota, order, listed = map(_numbers, tiled.groups()[:4])
    subgroups = ["replicated"] if tiled[5] else re.findall(r"\w+", tiled[6] or "")
    return Tiling(shape, listed or _transposed_iota(iota, order), subgroups)


def read_hlo_mesh(axes: str, device_ids: str | None) -> Mesh:
    """Parses `['x'=2,'y'=2]`, with devices that are listed or an iota such as `[2,2]T(1,0)`."""
    if device_ids is None:
        return read_mesh(axes.replace("'", '"'), {})
    first, _, order = device_ids.partition("T")
    ids = _numbers(first)
    if "[" in first and not (ids := _transposed_iota(ids, _numbers(order))):
        raise ValueError(f"has a mesh whose device_ids, {device_ids}, are not an iota")
    return read_mesh(axes.replace("'", '"') + f", device_ids={ids}", {})


def _numbers(text: str | None) -> list[int]:
    return [int(x) for x in re.findall(r"\d+", text or "")]


def _from_axes(axes: str, device_ids: str | None, dimensions: str, rest: str) -> Tiling:
    """Parses a sharding in Shardy's style: `mesh['x'=2,'y'=4], [{'y'}, {}], manual={'x'}`."""
    mesh, listed = read_hlo_mesh(axes, device_ids), dict(re.findall(r"(\w+)=(\{.*?\})", rest))
    subgroups = ["manual", "unreduced"]
    by_axis = list(
        map(read_axes, [*split_list(dimensions), *(listed.get(x, "") for x in subgroups)])
    )
    copies = mesh.groups_along([axis for group in by_axis for axis in group])
    devices = [device for tile in zip(*copies, strict=True) for device in tile]
    return Tiling(
        [*map(mesh.size_along, by_axis), len(copies)], devices, [*subgroups, "replicated"]
    )


def _transposed_iota(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    """An iota of `shape`, transposed by `order` and flattened.

    It is empty if `order` is neither empty nor a permutation.
    """
    check_device_count(prod(shape))
    if order and sorted(order) != list(range(len(shape))):
        return []
    offsets = [[i * prod(shape[axis + 1 :]) for i in range(n)] for axis, n in enumerate(shape)]
    return list(map(sum, product(*(offsets[axis] for axis in order or range(len(shape))))))


def _from_bytes(text: str, device_count: int) -> Tiling | None:
    fields: dict[int, list[int]] = defaultdict(list)
    data = iter(text.encode(errors="surrogateescape"))
    for tag in (numbers := _varints(data)):
        field, wire_type = divmod(tag, 8)
        value = next(numbers, None)
        if value is None or wire_type not in (0, 2):
            return None
        packed = (byte for _, byte in zip(range(value), data, strict=False))
        fields[field] += _varints(packed) if wire_type else [value]
    kind = _KINDS.get(sum(fields[_KIND]), "")
    if kind != "tiled":
        return Tiling([device_count], range(device_count), [kind])
    last = [0] if any(fields[_REPLICATE_LAST]) else fields[_LAST_KINDS]
    devices = fields[_DEVICES] or _transposed_iota(fields[_IOTA_SHAPE], fields[_IOTA_ORDER])
    return Tiling(fields[_SHAPE], devices, [_KINDS.get(x, "") for x in last])


def _varints(data: Iterator[int]) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0
