"""Fusion by expansion: a generic gets the loops of the finer shape, and the reshape moves on."""

from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic, index_ops
from conversion.emit import Builder, Dim
from conversion.interfaces import shaped
from conversion.interfaces.layouts import consecutive_groups
from conversion.ir import AffineMap, Value
from conversion.rewrite.rules import RuleSet, require
from conversion.transforms.fusion.reshapes import (
    Control,
    expanded,
    first_that_folds,
    skip_unit_dim_reshape,
    sole_producer,
    wide_shape,
)
from conversion.transforms.generics import with_loops
from typeconv import DYNAMIC


def expansion_rules(control: Control = skip_unit_dim_reshape) -> RuleSet:
    rules = RuleSet()

    @rules.rule(Generic)
    def fold_collapse_into_consumer(op: Generic, b: Builder) -> Sequence[Value]:
        def fold(position: int) -> Sequence[Value]:
            reshape = op.operands[position].producer
            assert isinstance(reshape, tensor.CollapseShape)
            require(control(reshape, op), "the control function vetoes it")
            return expand_consumer(b, op, position, reshape)

        return first_that_folds(op, tensor.CollapseShape, fold)

    @rules.rule(tensor.ExpandShape)
    def fold_expand_into_producer(op: tensor.ExpandShape, b: Builder) -> Value:
        producer = sole_producer(op)
        require(control(op, producer), "the control function vetoes it")
        return expand_producer(b, producer, op)

    return rules


def expand_consumer(
    b: Builder, op: Generic, position: int, reshape: shaped.Collapse
) -> Sequence[Value]:
    """Folds a collapse into the generic that reads it.

    Gives what replaces the generic's results.
    """
    _check(op, position, reshape)
    expansion = _Expansion(op, position, reshape, b.shape(reshape.source))
    return [
        b.cast(b.collapse(result, expansion.groups(output_map)), type)
        for result, output_map, type in zip(
            expansion.build(b).results, op.output_maps, op.result_types, strict=True
        )
    ]


def expand_producer(b: Builder, op: Generic, reshape: shaped.Expand) -> Value:
    """Folds an expansion into the generic that feeds it.

    Gives what replaces the reshape's result.
    """
    position = len(op.operands) - 1
    _check(op, position, reshape)
    expansion = _Expansion(op, position, reshape, b.dims(reshape.sizes))
    return b.cast(expansion.build(b).result, reshape.result.type)


def _check(op: Generic, position: int, reshape: shaped.Reshape) -> None:
    is_plain = all(x.is_projected_permutation for x in op.maps)
    require(is_plain, "a map of the generic is not a projected permutation")
    require(op.maps[position].results, "the reshaped tensor has no dimensions")
    require(op.library_call is None, "the generic names a library call")
    shape, counted = wide_shape(reshape), {index.loop for index in index_ops(op.body)}
    for loop, group in zip(op.maps[position].dims, reshape.groups, strict=True):
        is_static = all(shape[axis] != DYNAMIC for axis in group[1:])
        require(is_static or loop not in counted, "index ops need static inner sizes")


class _Expansion:
    """Each loop that indexes the reshaped operand becomes one loop for each axis of its group."""

    def __init__(
        self, op: Generic, position: int, reshape: shaped.Reshape, shape: Sequence[Dim]
    ) -> None:
        self._op, self._reshape = op, reshape
        self._sizes: dict[int | None, list[Dim]] = {
            loop: [shape[axis] for axis in group]
            for loop, group in zip(op.maps[position].dims, reshape.groups, strict=True)
            if len(group) > 1
        }
        self._loops = consecutive_groups([self._width(loop) for loop in range(len(op.iterators))])
        self._read = op.operands[position], op.maps[position]

    def _width(self, loop: int | None) -> int:
        return len(self._sizes.get(loop, [1]))

    def groups(self, operand_map: AffineMap) -> list[range]:
        return consecutive_groups([self._width(loop) for loop in operand_map.dims])

    def build(self, b: Builder) -> Generic:
        op, count = self._op, self._loops[-1].stop
        operands = [self._operand(b, *read) for read in zip(op.operands, op.maps, strict=True)]
        maps = [
            AffineMap.projection(count, (new for loop in x.dims for new in self._loops[loop or 0]))
            for x in op.maps
        ]
        reductions = [new for loop in op.reductions for new in self._loops[loop]]
        b.location = op.location
        return with_loops(b, op, operands, maps, reductions, self._counters)

    def _operand(self, b: Builder, value: Value, operand_map: AffineMap) -> Value:
        if (value, operand_map) == self._read and not self._reshape.expands:
            return self._reshape.source
        shape = [
            size
            for axis, loop in enumerate(operand_map.dims)
            for size in self._sizes.get(loop) or [b.dim(value, axis)]
        ]
        return expanded(b, value, self.groups(operand_map), shape)

    def _counters(self, new: Sequence[Dim]) -> list[Dim]:
        counters = []
        for loop, run in enumerate(self._loops):
            counter = new[run.start]
            for inner, size in zip(run[1:], self._sizes.get(loop, [1])[1:], strict=True):
                counter = counter * size + new[inner]
            counters.append(counter)
        return counters
