"""Runs a chain of ops on a few rows at a time, so that what passes between them stays in cache.

A row is one index of the first axis, such as one image of a batch.
"""

from __future__ import annotations

from collections.abc import Sequence

from conversion.codegen.arena import byte_count
from conversion.codegen.marks import MAY_ALIAS, entry_in, machine_of
from conversion.dialects import tensor
from conversion.dialects.builtin import Module
from conversion.dialects.linalg import Structured, index_ops
from conversion.emit import Builder, Scalar
from conversion.interfaces import shaped
from conversion.ir import Operation, Value
from conversion.ir.affine import Variable
from conversion.ir.redundancy import eliminate_dead_code
from conversion.ir.sharing import is_self_contained
from conversion.rewrite.passes import register_pass
from typeconv import TensorType

STRIP_BYTES = 1 << 18
"""For each thread, the most that one strip of a tensor should take."""

_LEAST_STRIPS = 4


@register_pass("codegen-run-in-strips")
def run_in_strips(module: Module) -> None:
    """Runs each chain of ops with large temporaries on a few rows at a time."""
    function, budget = entry_in(module), STRIP_BYTES * machine_of(module).threads
    if MAY_ALIAS in function.attributes:
        return
    chain = _Chain(budget)
    for op in function.body:
        if not chain.add(op) and not chain.results.isdisjoint(_reads(op)):
            chain.close(op)
            chain = _Chain(budget)
            chain.add(op)
    eliminate_dead_code(function.body)


def _reads(op: Operation) -> list[Value]:
    return [value for inner in op.skim() for value in inner.operands]


def _cut_operands(op: Operation) -> list[bool] | None:
    """For each operand, whether a row of the result needs just that row of it, or all of it.

    None if the op cannot work row by row.
    """
    values = *op.operands, *op.results
    if not (op.result.type.rank and all(x.type.size > 0 for x in values)):
        return None
    if isinstance(op, shaped.Reshape):
        return [True] if op.groups[:1] == ((0,),) and len(op.operands) == 1 else None
    if isinstance(op, shaped.Slicing):
        takes_all_rows = op.static_sizes[0] == op.whole_type.shape[0] > 1 == op.static_strides[0]
        is_cut = [isinstance(x.type, TensorType) for x in op.operands]
        return is_cut if takes_all_rows and op.static_offsets[0] == 0 else None
    if not isinstance(op, Structured) or len(op.results) > 1:
        return None
    if not is_self_contained(body := op.stored_regions[0]):
        return None
    loop = op.maps[-1].dims[0]
    if loop is None or any(index.loop == loop for index in index_ops(body)):
        return None
    for operand_map in op.maps:
        users = [
            place for place in operand_map.results if Variable("d", loop) in [*place.variables()]
        ]
        if users and (len(users) > 1 or operand_map.dims[0] != loop):
            return None
    return [loop in operand_map.used_dims for operand_map in op.maps]


class _Chain:
    def __init__(self, budget: int) -> None:
        self._budget, self._rows = budget, 0
        self._cuts: dict[Operation, list[bool]] = {}
        self.results: set[Value] = set()

    def add(self, op: Operation) -> bool:
        """A chain begins at a large tensor. What each strip reads whole must stay in cache too."""
        if not op.results or not isinstance(op.result.type, TensorType):
            return False
        if not self._rows and byte_count(op.result) < self._budget * _LEAST_STRIPS:
            return False
        cuts = _cut_operands(op)
        if cuts is None or self._rows not in (0, op.result.type.shape[0]):
            return False
        whole = [value for value, is_cut in zip(op.operands, cuts, strict=True) if not is_cut]
        if any(x in self.results or byte_count(x) > STRIP_BYTES for x in whole):
            return False
        self._rows, self._cuts[op] = op.result.type.shape[0], cuts
        self.results.add(op.result)
        return True

    def close(self, reader: Operation) -> None:
        """Replaces the chain by a loop before the first other op that reads from it."""
        needed = [
            op.result for op in self._cuts if not all(u in self._cuts for u in op.result.users)
        ]
        largest = max(map(byte_count, self.results.difference(needed)), default=0)
        most_rows = max(1, self._rows * self._budget // max(1, largest))
        height = next(n for n in range(min(most_rows, self._rows), 0, -1) if self._rows % n == 0)
        if self._rows < height * _LEAST_STRIPS or height * 4 < most_rows:
            return
        b = Builder.ahead_of(reader)

        def strip(row: Scalar, *outputs: Value) -> Sequence[Value]:
            parts = self._on_strip(b, row, height)
            return [
                b.insert_slice(parts[value], output, [row, *[0] * (value.type.rank - 1)])
                for value, output in zip(needed, outputs, strict=True)
            ]

        blanks = [b.empty(value.type.shape, value.type.element) for value in needed]
        for old, new in zip(needed, b.for_range(0, self._rows, strip, blanks, height), strict=True):
            old.replace_with(new)

    def _on_strip(self, b: Builder, row: Scalar, height: int) -> dict[Value, Value]:
        parts: dict[Value, Value] = {}

        def part(value: Value) -> Value:
            if value not in parts:
                shape, filler = [height, *value.type.shape[1:]], b.splat_value(value)
                if isinstance(value.producer, tensor.Empty):
                    parts[value] = b.empty(shape, value.type.element)
                elif filler is not None:
                    parts[value] = b.full(shape, filler)
                else:
                    parts[value] = b.slice_along(value, 0, row, height)
            return parts[value]

        for op, cuts in self._cuts.items():
            b.location, attributes = op.location, dict(op.attributes)
            for key in attributes.keys() & {"static_sizes", "static_output_shape"}:
                attributes[key] = height, *attributes[key][1:]
            operands = [part(x) if cut else x for x, cut in zip(op.operands, cuts, strict=True)]
            strip_type = op.result.type.with_shape([height, *op.result.type.shape[1:]])
            parts[op.result] = b.create(
                type(op), operands, [strip_type], attributes, op.stored_regions
            ).result
        return parts
