"""Runs a chain of ops on a few rows at a time, so that what passes between them stays in cache.

A row is one index of an axis that the whole chain has, such as an image of a batch or a query of
an attention. If one row is still too large, it is cut again.
"""

from __future__ import annotations

from collections.abc import Sequence

from conversion.codegen.arena import byte_count
from conversion.codegen.marks import MAY_ALIAS, entry_in, machine_of
from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Generic, Structured, index_ops
from conversion.dialects.linalg_named import Fill
from conversion.emit import Builder, Scalar
from conversion.interfaces import shaped
from conversion.ir import Operation, Region, Value
from conversion.ir.affine import Variable
from conversion.ir.redundancy import erase_unused
from conversion.ir.sharing import is_self_contained
from conversion.rewrite.passes import register_pass
from conversion.transforms.fusion.elementwise import is_elementwise
from conversion.transforms.generics import with_loops
from typeconv import TensorType

STRIP_BYTES = 1 << 18
"""For each thread, the most that one strip of a tensor should take."""

_LEAST_STRIPS = 4
_STRIP_PER_WHOLE = 2
"""A strip is at least this many times as large as an uncut operand, which each strip rereads."""

Cuts = list[int | None]
"""The axis along which each operand is cut (None if it is not), and then the result's."""


@register_pass("codegen-run-in-strips")
def run_in_strips(module: Module) -> None:
    """Runs each chain of ops with large temporaries on a few rows at a time."""
    function = entry_in(module)
    if MAY_ALIAS not in function.attributes:
        _cut_chains(function.body, STRIP_BYTES * machine_of(module).threads)


def _cut_chains(region: Region, budget: int) -> None:
    tried: set[Operation] = set()
    for op in list(region):
        if op in tried or op.parent is None or not _is_large(op, budget):
            continue
        axes = _long_axes(op.result)
        chains = [_Chain(op, axis) for axis in axes[:-1] or axes]
        useful = (chain for chain in chains if chain.height(budget))
        chain = min(useful, key=lambda x: (-len(x.cuts), x.whole_bytes), default=chains[0])
        tried.update(chain.cuts)
        if height := chain.height(budget):
            chain.run_in_strips(height)
    for op in region:
        for inner in () if op.scalar_regions else op.regions:
            _cut_chains(inner, budget)


def _is_large(op: Operation, budget: int) -> bool:
    if len(op.results) != 1 or isinstance(op, tensor.Empty | Fill):
        return False
    is_static = isinstance(op.result.type, TensorType) and op.result.type.is_static
    return is_static and byte_count(op.result) >= budget * _LEAST_STRIPS


def _long_axes(value: Value) -> list[int]:
    return [axis for axis, size in enumerate(value.type.shape) if size > 1]


def _ways_to_cut(op: Operation) -> list[Cuts]:
    """The cuts in which a row of the result needs either one row of each operand, or all of it."""
    if len(op.results) != 1 or not all(x.type.size > 0 for x in (*op.operands, op.result)):
        return []
    axes = _long_axes(op.result)
    if isinstance(op, shaped.Reshape):
        wide = op.result if op.expands else op.source
        long = [[axis for axis in group if axis in _long_axes(wide)] for group in op.groups]
        pairs: list[Cuts] = [[i, own[0]] for i, own in enumerate(long) if len(own) == 1]
        return [pair if op.expands else pair[::-1] for pair in pairs if len(op.operands) == 1]
    if isinstance(op, tensor.InsertSlice) and not op.destination.producer:
        return []  # it updates an argument or a carry in place
    if isinstance(op, shaped.Slicing) and op.slice_type.rank == op.whole_type.rank:
        whole = [i for i in axes if op.static_sizes[i] == op.whole_type.shape[i]]
        return [
            [*(axis if isinstance(x.type, TensorType) else None for x in op.operands), axis]
            for axis in whole
            if (op.static_offsets[axis], op.static_strides[axis]) == (0, 1)
        ]
    if isinstance(op, Structured) and is_self_contained(op.stored_regions[0]):
        return [cuts for axis in axes if (cuts := _along_loop(op, op.maps[-1].dims[axis]))]
    return []


def _along_loop(op: Structured, loop: int | None) -> Cuts | None:
    cuts: Cuts = []
    for places in op.maps if loop is not None else ():
        counter = Variable("d", loop or 0)
        users = [axis for axis, x in enumerate(places.results) if counter in x.variables()]
        if users and (len(users) > 1 or places.dims[users[0]] != loop):
            return None
        cuts.append(users[0] if users else None)
    return cuts and [*cuts, cuts[-1]]


class _Chain:
    """Ops that can run in strips together.

    The chain starts at `first`, and ends before the first op that reads one of its results but
    cannot join it.
    """

    def __init__(self, first: Operation, axis: int) -> None:
        self.cuts: dict[Operation, Cuts] = {}
        self._axes: dict[Value, int | None] = {}
        self._rows, self._reader = first.result.type.shape[axis], first
        self._join(first, [cuts for cuts in _ways_to_cut(first) if cuts[-1] == axis])
        while self.cuts and self._reader.next is not None:
            self._reader = op = self._reader.next
            reads = (value for inner in op.skim() for value in inner.operands)
            if not self._axes.keys().isdisjoint(reads) and not self._join(op, _ways_to_cut(op)):
                break

    def _join(self, op: Operation, ways: Sequence[Cuts]) -> bool:
        for cuts in ways:
            if all(
                self._axes.get(x, cut) == cut for x, cut in zip(op.operands, cuts, strict=False)
            ):
                if self.cuts and self._whole_bytes(op, cuts) > self._most_whole_bytes(op):
                    return False
                self.cuts[op], self._axes[op.result] = cuts, cuts[-1]
                return True
        return False

    def _whole_bytes(self, op: Operation, cuts: Cuts) -> int:
        whole = (x for x, cut in zip(op.operands, cuts, strict=False) if cut is None)
        return max(map(byte_count, whole), default=0)

    @property
    def whole_bytes(self) -> int:
        """The size of the largest operand that every strip reads whole."""
        return max(self._whole_bytes(op, cuts) for op, cuts in self.cuts.items())

    def _most_whole_bytes(self, op: Operation) -> int:
        return max(map(byte_count, [op.result, *self._axes])) // (_LEAST_STRIPS * _STRIP_PER_WHOLE)

    def _needed(self) -> list[Value]:
        return [x for x in self._axes if not all(user in self.cuts for user in x.users)]

    def height(self, budget: int) -> int | None:
        """The number of rows in a strip, or None if strips would gain nothing."""
        needed = self._needed()
        for value in needed:  # a reshape is no copy, so what it views is stored whole as well
            if isinstance(value.producer, shaped.Reshape) and value.producer in self.cuts:
                needed.append(value.producer.source)
        kept = self._axes.keys() - needed
        stored = [x for x in kept if not isinstance(x.producer, shaped.Reshape | shaped.Slice)]
        if not stored:
            return None
        budget = max(budget, _STRIP_PER_WHOLE * self.whole_bytes)
        wanted = self._rows * budget // max(map(byte_count, stored))
        most = min(max(1, wanted), self._rows)
        height = next(n for n in range(most, 0, -1) if self._rows % n == 0)
        return height if self._rows >= height * _LEAST_STRIPS and height * 4 >= most else None

    def run_in_strips(self, height: int) -> None:
        b, needed = Builder.ahead_of(self._reader), self._needed()

        def strip(row: Scalar, *outputs: Value) -> Sequence[Value]:
            parts = self._on_strip(b, row, height)
            return [
                b.insert_slice(
                    parts[x], output, [row if i == self._axes[x] else 0 for i in range(x.type.rank)]
                )
                for x, output in zip(needed, outputs, strict=True)
            ]

        blanks = [b.empty(value.type.shape, value.type.element) for value in needed]
        for old, new in zip(needed, b.for_range(0, self._rows, strip, blanks, height), strict=True):
            old.replace_with(new)
        for op in reversed(self.cuts):
            if op.parent is not None:
                erase_unused(op)

    def _on_strip(self, b: Builder, row: Scalar, height: int) -> dict[Value, Value]:
        parts: dict[Value, Value] = {}

        def lowered(sizes: Sequence[int], axis: int | None) -> tuple[int, ...]:
            return tuple(height if i == axis else size for i, size in enumerate(sizes))

        def part(value: Value, axis: int | None) -> Value:
            if axis is None or value in parts:
                return parts.get(value, value)
            shape, filler = lowered(value.type.shape, axis), b.splat_value(value)
            if isinstance(value.producer, tensor.Empty):
                return b.empty(shape, value.type.element)
            if (
                isinstance(mask := value.producer, Generic)
                and not mask.inputs
                and is_elementwise(mask)
            ):
                return _counting_from(b, mask, [b.empty(shape, value.type.element)], axis, row)
            return (
                b.slice_along(value, axis, row, height) if filler is None else b.full(shape, filler)
            )

        for op, cuts in self.cuts.items():
            b.location, attributes = op.location, dict(op.attributes)
            operands = list(map(part, op.operands, cuts))
            if isinstance(op, Structured) and index_ops(op.stored_regions[0]):
                parts[op.result] = _counting_from(b, op, operands, cuts[-1] or 0, row)
                continue
            for key in attributes.keys() & {"static_sizes", "static_output_shape"}:
                attributes[key] = lowered(attributes[key], cuts[-1])
            type = op.result.type.with_shape(lowered(op.result.type.shape, cuts[-1]))
            parts[op.result] = b.create(
                op.__class__, operands, [type], attributes, op.stored_regions
            ).result
        return parts


def _counting_from(
    b: Builder, op: Structured, operands: Sequence[Value], axis: int, row: Scalar
) -> Value:
    loop = op.maps[-1].dims[axis]
    return with_loops(
        b, op, operands, op.maps, op.reductions,
        lambda counters: [x + row if i == loop else x for i, x in enumerate(counters)],
    ).result  # fmt: skip
