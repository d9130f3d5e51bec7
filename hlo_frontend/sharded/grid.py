"""The devices of a module, as a grid of replicas by partitions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from conversion.ir import Attribute, DictAttr, Error, Operation
from conversion.ir.attribute_kinds import DICTIONARY, INT
from hlo_frontend.dialect.base import quantized_axis
from typeconv import TensorType, Type

MAX_DEVICES = 1024


class Grid(NamedTuple):
    """A device's number is `replica * partitions + partition`."""

    replicas: int = 1
    partitions: int = 1
    leading_size: int = 1  # of the axis that arguments and results gain; 1 if they gain none

    @property
    def size(self) -> int:
        return self.replicas * self.partitions

    @property
    def is_partitioned(self) -> bool:
        """Whether each partition has arguments of its own, and not a share of common ones."""
        return self.leading_size > self.replicas

    def with_leading_axis(self, type: Type) -> Type:
        """What the merged program takes or gives in place of a type."""
        if self.leading_size == 1:
            return type
        if not isinstance(type, TensorType) or type.encoding or quantized_axis(type) is not None:
            raise Error(f"{type} cannot have a leading axis of devices")
        return type.with_shape((self.leading_size, *type.shape))

    def as_attribute(self) -> DictAttr:
        return DictAttr.of({key: INT.encode(count) for key, count in self._asdict().items()})

    @staticmethod
    def from_attribute(attribute: Attribute) -> Grid:
        entries = DICTIONARY.decode(attribute).as_dict()
        grid = Grid(*(INT.decode(entries.get(key, "")) for key in Grid._fields))
        check_device_count(grid.size)
        if min(grid) < 1 or grid.leading_size not in (grid.replicas, grid.size):
            raise ValueError("has an invalid grid of devices")
        return grid


def check_device_count(count: int) -> None:
    if count > MAX_DEVICES:
        raise ValueError(f"is for {count:,} devices, which is past the limit of {MAX_DEVICES:,}")


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Turns a ValueError into an error at the op. Its message must complete "the op ..."."""
    try:
        yield
    except ValueError as problem:
        raise Error(f"'{op.name}' op {problem}", op.location) from None
