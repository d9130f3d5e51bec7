"""Producer-consumer fusion.

Each generic, from the last to the first, takes in a whole cluster of producers at once. Fusing
pair by pair would copy a growing body again and again.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from heapq import heappop, heappush

from conversion.dialects import arith, linalg, tensor
from conversion.dialects.linalg import REDUCTION, Generic, Structured
from conversion.emit import Builder
from conversion.ir import AffineMap, Operation, Region, ScalarAttr, Value
from conversion.ir.fields import SEGMENTS
from conversion.transforms.fusion.bodies import Member, Recipe, fused_body
from typeconv import FloatType, IntegerType, TensorType

Control = Callable[[Structured, Generic], bool]
"""Gets a producer and a consumer, and may veto their fusion."""

MAX_CLUSTER = 256
"""Compilers take more than linear time over one body."""

Read = tuple[Value, AffineMap]
"""A value, and which of its elements the consumer needs at each point of its loops."""


def fuse_producers(root: Operation, control: Control | None = None) -> None:
    ops = root.walk()
    ranks = {op: -position for position, op in enumerate(ops) if _is_elementwise(op)}
    b = Builder()
    for op in reversed(ops):
        if isinstance(op, Generic) and op.parent is not None and op.results:
            cluster = _Cluster(op, ranks, control)
            cluster.grow()
            cluster.merge(b)


def _is_elementwise(op: Operation) -> bool:
    """Whether any one element of the op's result can be computed alone."""
    return (
        isinstance(op, Structured)
        and len(op.results) == 1
        and op.maps[-1].is_permutation
        and not op.body.args[-1].uses
        and (op.body.shared or not op.has_effects)
    )


@cache
def _is_free(body: Region) -> bool:
    """A copy, a fill or an iota costs no more to repeat than its result costs to read."""
    is_iota = len(body.args) == 1
    return all(
        is_iota and isinstance(op, linalg.Index | arith.Cast | arith.Constant) for op in body.body()
    )


@cache
def _through(maps: tuple[AffineMap, ...], read: AffineMap) -> tuple[AffineMap, ...]:
    """A producer's input maps, then its loop counters, in terms of the consumer's loops."""
    counters = maps[-1].inverse().compose(read)
    return (*(input_map.compose(counters) for input_map in maps[:-1]), counters)


class _Cluster:
    """A consumer and the producers that it takes in, latest first."""

    def __init__(self, root: Generic, ranks: dict[Operation, int], control: Control | None) -> None:
        self._root, self._ranks, self._control = root, ranks, control
        self._inputs: dict[Value, dict[AffineMap, None]] = {}
        self._candidates: list[tuple[int, Structured]] = []
        self._members: list[tuple[Read, Structured]] = []
        self._vanishing: set[Operation] = {root}
        self._root_reads = list(zip(root.inputs, root.maps, strict=False))
        self._bounded = {loop for output_map in root.output_maps for loop in output_map.dims}
        for value, read in self._root_reads:
            self._need(value, read)

    def _need(self, value: Value, read: AffineMap) -> None:
        if value not in self._inputs:
            self._inputs[value] = {}
            if isinstance(op := value.producer, Structured) and op in self._ranks:
                heappush(self._candidates, (self._ranks[op], op))
        self._inputs[value][read] = None

    def grow(self) -> None:
        """When a producer's turn comes, all its users that will join have joined."""
        while self._candidates and len(self._members) < MAX_CLUSTER:
            _, producer = heappop(self._candidates)
            result = producer.results[0]
            vanishes = all(user in self._vanishing for user, _ in result.uses)
            if not self._accepts(producer, vanishes):
                continue
            if vanishes:
                self._vanishing.add(producer)
            for read in self._inputs.pop(result):
                self._members.append(((result, read), producer))
                maps = _through(producer.maps, read)
                for value, input_map in zip(producer.operands[:-1], maps, strict=False):
                    self._need(value, input_map)

    def _accepts(self, producer: Structured, vanishes: bool) -> bool:
        is_free = producer.body.shared and _is_free(producer.body)
        return (
            (is_free or (vanishes and self._runs_once(producer)))
            and self._keeps_loop_bounds(producer)
            and (self._control is None or self._control(producer, self._root))
        )

    def _runs_once(self, producer: Structured) -> bool:
        """Whether no element of the producer would be computed twice."""
        root, result = self._root, producer.results[0]
        read, *others = self._inputs[result]
        if others or producer.parent is not root.parent or not self._only_streamed(result):
            return False
        if read.is_permutation:
            return True
        return all(size == 1 or loop in read.dims for loop, size in enumerate(root.loop_sizes))

    def _only_streamed(self, value: Value) -> bool:
        """A user may also start from the value, as its output, and then needs all of it."""
        return all(position < user.attributes[SEGMENTS][0] for user, position in value.uses)

    def _keeps_loop_bounds(self, producer: Structured) -> bool:
        """A loop takes its size from an operand, and a reduction's may be about to go."""
        if REDUCTION not in self._root.iterators and self._root.maps[-1].is_permutation:
            return True
        maps = [
            input_map
            for value, reads in self._inputs.items()
            for read in reads
            for input_map in (
                _through(producer.maps, read)[:-1] if value.producer is producer else [read]
            )
        ]
        bounded = self._bounded.union(*(input_map.dims for input_map in maps))
        return bounded.issuperset(range(len(self._root.iterators)))

    def merge(self, b: Builder) -> None:
        """Changes the consumer in place."""
        root = self._root
        constants, operands = self._split_inputs()
        sources: list[Read] = [*operands, *constants]
        is_unchanged = sources == self._root_reads and list(operands.values()) == sources
        if not self._members and is_unchanged and not constants:
            return
        slots = {read: slot for slot, read in enumerate(sources)}
        members = []
        for read, producer in reversed(self._members):
            maps = _through(producer.maps, read[1])
            arguments = [slots[pair] for pair in zip(producer.operands[:-1], maps, strict=False)]
            members.append(Member(producer.body, tuple(arguments), maps[-1]))
            slots[read] = len(slots)
        counters = AffineMap.identity(len(root.iterators))
        members.append(Member(root.body, tuple([slots[x] for x in self._root_reads]), counters))
        values = [*(value for value, _ in operands.values()), *root.outputs]
        elements = tuple([value.type.element for value in values])
        recipe = Recipe(elements, len(operands), tuple(constants.values()), tuple(members))

        b.move_before(root)
        body, old_body = fused_body(b, recipe), root.body
        root.attributes = {
            **root.attributes,
            "indexing_maps": (*(read for _, read in operands.values()), *root.output_maps),
            SEGMENTS: (len(operands), len(root.results)),
        }
        root.set_operands(values)
        root.set_regions([body])
        for op in () if old_body.shared else old_body:
            op.erase()
        for (result, _), producer in self._members:
            if not result.uses and producer.parent is not None:
                producer.erase()

    def _split_inputs(self) -> tuple[dict[Read, ScalarAttr], dict[Read, Read]]:
        """The reads that are constants of the body, and the operand that serves each other one."""
        constants, operands = {}, {}
        is_parallel = self._root.maps[-1].is_permutation
        for value, reads in self._inputs.items():
            source = _unwrapped(value)
            constant = _uniform_constant(source) if is_parallel or not value.type.rank else None
            for read in reads:
                if constant is None:
                    operands[value, read] = source, read
                else:
                    constants[value, read] = constant
        return constants, operands


def _unwrapped(value: Value) -> Value:
    """A scalar can be an operand as it is, without a tensor around it."""
    op = value.producer
    return op.operands[0] if isinstance(op, tensor.FromElements) and not value.type.rank else value


def _uniform_constant(value: Value) -> ScalarAttr | None:
    if not isinstance(value.type, TensorType):
        return arith.scalar_constant(value)
    dense = arith.dense_constant(value)
    is_scalar = isinstance(value.type.element, IntegerType | FloatType)
    return dense.scalar() if dense is not None and dense.is_splat and is_scalar else None
