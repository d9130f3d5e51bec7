"""Tracks each value's copy on each device, and copies the ops that need no communication."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager

from conversion.ir import DenseElements, Operation, Value
from hlo_frontend.dialect.base import scalar_tensor
from hlo_frontend.dialect.distributed import PartitionId, ProcessId
from hlo_frontend.dialect.elementwise import Divide, Remainder
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.random import Rng
from hlo_frontend.sharded.emitter import Emitter
from hlo_frontend.sharded.grid import Grid
from typeconv import unsigned


class Copies:
    """Each value's copy on each device.

    Devices that are sure to compute the same thing share one value, and so one op.
    """

    def __init__(self, grid: Grid, b: Emitter) -> None:
        self.grid, self.b = grid, b
        self.devices: Sequence[int] = range(grid.size)  # those that run the current op
        self._values: dict[Value, Value | dict[int, Value]] = {}

    @contextmanager
    def among(self, devices: Sequence[int]) -> Iterator[None]:
        outer, self.devices = self.devices, devices
        yield
        self.devices = outer

    def on(self, device: int, value: Value) -> Value:
        copies = self._values[value]
        return copies if isinstance(copies, Value) else copies[device]

    def __getitem__(self, value: Value) -> list[Value]:
        """Its copy on each of the `devices`."""
        return [self.on(device, value) for device in self.devices]

    def __setitem__(self, value: Value, copies: Sequence[Value]) -> None:
        is_shared = len(set(copies)) == 1
        self._values[value] = (
            copies[0] if is_shared else dict(zip(self.devices, copies, strict=True))
        )

    def copy_whole(self, op: Operation, reads: Sequence[Value], *, per_device: bool) -> None:
        """Copies an op for each device, or once for those that read the same values.

        `reads` are its operands and captures. With `per_device`, an effect happens on each device,
        and else once for each replica.
        """
        ops = op.skim()
        has_effects = op.has_effects or any(isinstance(x, Rng) for x in ops)
        is_own = (has_effects and per_device) or any(isinstance(x, ProcessId) for x in ops)
        # Each run of `span` devices shares one copy of the op, if they read the same values.
        span = 1 if is_own else self.grid.partitions if has_effects else self.grid.size
        is_shared = span == self.grid.size and all(
            isinstance(self._values[x], Value) for x in reads
        )
        made: dict[Hashable, Sequence[Value]] = {}
        results = []
        for device in self.devices[:1] if is_shared else self.devices:
            read = [self.on(device, x) for x in reads]
            if (key := (device // span, *read)) not in made:
                made[key] = self._copy(op, dict(zip(reads, read, strict=True)), device)
            results.append(made[key])
        for result, copies in zip(op.results, zip(*results, strict=True), strict=True):
            self[result] = copies

    def _copy(self, op: Operation, mapping: dict[Value, Value], device: int) -> Sequence[Value]:
        if isinstance(op, ProcessId):
            return [self.b.constant(self._id(op, device), op.result.type)]
        if folded := self._folded(op, mapping):
            return [folded]
        copy = self.b.insert(op.clone(mapping))
        for inner in copy.skim():
            if isinstance(inner, Rng):
                inner.set_attribute("stream", inner.attributes["stream"] ^ device)
            elif isinstance(inner, ProcessId):
                value = DenseElements.of([self._id(inner, device)], inner.result.type.element, ())
                number = Constant([], inner.result_types, {"value": value}, (), inner.location)
                assert inner.parent is not None
                inner.parent.insert(number, inner)
                inner.replace_with(number.results)
        return copy.results

    def _id(self, op: ProcessId, device: int) -> int:
        return divmod(device, self.grid.partitions)[isinstance(op, PartitionId)]

    def _folded(self, op: Operation, mapping: dict[Value, Value]) -> Value | None:
        """Folds a division or remainder of ui32 constants, as in JAX's `axis_index`.

        Devices along other axes then share the result.
        """
        if not isinstance(op, Divide | Remainder) or op.result.type is not scalar_tensor(
            unsigned(32)
        ):
            return None
        x, y = (mapping[operand].producer for operand in op.operands)
        if not (isinstance(x, Constant) and isinstance(y, Constant) and y.value.scalar().bits):
            return None
        both = divmod(x.value.scalar().bits, y.value.scalar().bits)
        return self.b.constant(both[isinstance(op, Remainder)], op.result.type)
