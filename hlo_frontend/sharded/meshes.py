"""Reads Shardy's meshes and shardings, which the dialect holds as text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from attrs import frozen

from conversion.dialects.builtin import Module
from conversion.ir import DictAttr, Operation
from hlo_frontend.dialect import sharding
from hlo_frontend.sharded.grid import blaming, check_device_count

_NAME = r'"((?:[^"\\]|\\.)*)"'
_SIZED_AXIS = re.compile(rf"{_NAME}\s*(?:=|,\s*size\s*=)\s*(\d+)")
# A sub-axis is `"x":(2)4` in a sharding. Replica groups call the same two sizes `sub_axis_info`.
_AXIS = re.compile(rf"{_NAME}(?:\s*(?::|,\s*sub_axis_info)[^\d\"]*(\d+)[^\d\"]+(\d+))?")
_DEVICE_IDS = re.compile(r"device_ids\s*=\s*(?:dense<)?\[([\d,\s]*)\]")
_PUNCTUATION = re.compile(rf"{_NAME}|[<>\[\](){{}},]")
_UNREDUCED = re.compile(r"unreduced\s*=\s*(sum|max|min)?\s*(\{.*\})", re.DOTALL)


class Axis(NamedTuple):
    """An axis of a mesh, or the part of `size` that follows a more major part of `major_size`."""

    name: str
    major_size: int = 1
    size: int | None = None


@frozen(slots=False)
class Mesh:
    sizes: Mapping[str, int]
    device_ids: Sequence[int]  # in row-major order

    @cached_property
    def _coordinates(self) -> dict[int, dict[str, int]]:
        places = product(*map(range, self.sizes.values()))
        named = (dict(zip(self.sizes, place, strict=True)) for place in places)
        return dict(zip(self.device_ids, named, strict=True))

    def size_along(self, axes: Iterable[Axis]) -> int:
        return prod(self._size_and_stride(axis)[0] for axis in axes)

    def index_along(self, axes: Iterable[Axis], device: int) -> int:
        """The place of a device along some axes, of which the first is the most major."""
        index = 0
        for axis in axes:
            size, stride = self._size_and_stride(axis)
            index = index * size + self._coordinates[device][axis.name] // stride % size
        return index

    def place_across(self, axes: Iterable[Axis], device: int) -> tuple[int, ...]:
        """A key that is equal for the devices that differ only along these axes."""
        place = dict(self._coordinates[device])
        for axis in axes:
            place[axis.name] -= self.index_along([axis], device) * self._size_and_stride(axis)[1]
        return tuple(place.values())

    def groups_along(self, axes: Sequence[Axis]) -> list[list[int]]:
        groups: dict[tuple[int, ...], list[int]] = {}
        for device in sorted(self.device_ids, key=lambda x: self.index_along(axes, x)):
            groups.setdefault(self.place_across(axes, device), []).append(device)
        if any(len(group) != self.size_along(axes) for group in groups.values()):
            raise ValueError("names axes of its mesh that overlap")
        return list(groups.values())

    def _size_and_stride(self, axis: Axis) -> tuple[int, int]:
        if axis.name not in self.sizes:
            raise ValueError(f'names the axis "{axis.name}", which its mesh does not have')
        whole = self.sizes[axis.name]
        size = whole if axis.size is None else axis.size
        if not size * axis.major_size or whole % (size * axis.major_size):
            raise ValueError(f'names a sub-axis that does not divide "{axis.name}"')
        return size, whole // (size * axis.major_size)


Meshes = Mapping[str, Mesh]


class Sharding(NamedTuple):
    mesh: Mesh
    dimensions: Sequence[Sequence[Axis]]  # the axes that split each
    unreduced: Sequence[Axis] = ()  # along these, each device holds one term of the value
    reduction: str = "sum"


def split_list(text: str) -> list[str]:
    """Splits a text at the commas that are outside all brackets and strings."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        depth += (mark[0] in "<[({") - (mark[0] in ">])}")
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def read_axes(text: str) -> list[Axis]:
    found = _AXIS.findall(text)
    return [
        Axis(name, int(major), int(size)) if size else Axis(name) for name, major, size in found
    ]


def read_mesh(text: str, meshes: Meshes) -> Mesh:
    """A mesh in Shardy's or StableHLO's spelling, or the `@name` of one."""
    if text.startswith("@"):
        if (name := text[1:].strip('"')) not in meshes:
            raise ValueError(f"names the mesh {text}, which the module does not have")
        return meshes[name]
    sizes = {name: int(size) for name, size in _SIZED_AXIS.findall(text)}
    check_device_count(count := prod(sizes.values()))
    listed = _DEVICE_IDS.search(text)
    if listed is None and "device_ids" in text and count > 1:
        raise ValueError("has a mesh whose device_ids are not a list of numbers")
    ids = [int(x) for x in split_list(listed[1])] if listed else []
    if not count or (sizes and ids and sorted(ids) != list(range(count))):
        raise ValueError("has a mesh that does not hold each of its devices once")
    return Mesh(sizes, ids or range(count))


def read_sharding(text: str, meshes: Meshes) -> Sharding:
    """Parses a sharding such as `<@mesh, [{"x"}, {}], unreduced={"y"}>`."""
    parts = split_list(text[1:-1])
    if len(parts) < 2:
        raise ValueError(f"has the sharding {text}, which needs a mesh and a list of dimensions")
    mesh, dimensions = read_mesh(parts[0], meshes), list(map(read_axes, split_list(parts[1][1:-1])))
    for part in parts[2:]:
        if unreduced := _UNREDUCED.fullmatch(part):
            return Sharding(mesh, dimensions, read_axes(unreduced[2]), unreduced[1] or "sum")
        if not part.startswith("replicated"):
            raise ValueError(f"has a sharding with the unknown part {part}")
    return Sharding(mesh, dimensions)


def frontend_attribute(op: Operation, key: str) -> str | None:
    """An entry of `mhlo.frontend_attributes`, unescaped.

    After a round trip through HLO, Shardy's attributes are strings there, and some are escaped
    twice.
    """
    entries = op.attributes.get("mhlo.frontend_attributes")
    text = entries.as_dict().get(key) if isinstance(entries, DictAttr) else None
    return text.replace('\\"', '"') if isinstance(text, str) else None


def round_trip_meshes(module: Module) -> dict[str, str]:
    """The text of each mesh that the module holds in an attribute."""
    entries = split_list((frontend_attribute(module, "xla.sdy.meshes") or "")[1:-1])
    pairs = (entry.partition("=")[::2] for entry in entries)
    return {name.strip(' "'): text.partition("<")[2][:-1] for name, text in pairs}


def meshes_of(module: Module) -> Meshes:
    with blaming(module):
        meshes = {name: read_mesh(text, {}) for name, text in round_trip_meshes(module).items()}
    for op in module.body:
        if isinstance(op, sharding.Mesh):
            with blaming(op):
                meshes[op.symbol] = read_mesh(op.mesh, {})
    return meshes
