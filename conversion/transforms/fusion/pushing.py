"""Moves an expanding reshape below an elementwise op, which then has fewer loops."""

from collections.abc import Sequence

from conversion.dialects import tensor
from conversion.dialects.linalg import Generic, index_ops
from conversion.emit import Builder
from conversion.interfaces.layouts import Groups, consecutive_groups
from conversion.ir import AffineMap, Value
from conversion.rewrite.rules import RuleSet, require
from conversion.transforms.fusion.reshapes import collapsed, first_that_folds
from conversion.transforms.generics import with_loops

push_rules = RuleSet()


@push_rules.rule(Generic)
def push_expansion_down(op: Generic, b: Builder) -> Sequence[Value]:
    def fold(position: int) -> Sequence[Value]:
        reshape = op.operands[position].producer
        assert isinstance(reshape, tensor.ExpandShape)
        require(op.maps[position].is_identity and reshape.groups, "it is broadcast or permuted")
        require(not op.reductions and not index_ops(op.body), "the generic is not elementwise")
        require(op.library_call is None, "the generic names a library call")
        merged = [_merged(operand_map, reshape.groups) for operand_map in op.maps]
        operands = [
            _narrow(b, value, groups, is_input=place < len(op.inputs))
            for place, (value, (_, groups)) in enumerate(zip(op.operands, merged, strict=True))
        ]
        narrow = with_loops(b, op, operands, [new_map for new_map, _ in merged], ())
        outputs = zip(narrow.results, op.outputs, merged[len(op.inputs) :], strict=True)
        return [
            b.cast(b.expand(result, groups, b.shape(output)), output.type)
            for result, output, (_, groups) in outputs
        ]

    return first_that_folds(op, tensor.ExpandShape, fold)


def _merged(operand_map: AffineMap, loop_groups: Groups) -> tuple[AffineMap, Groups]:
    """The map over merged loops, and the operand's axes that each of its results stands for."""
    require(operand_map.is_projected_permutation, "a map is not a projected permutation")
    used = [
        i for loop in operand_map.dims for i, group in enumerate(loop_groups) if loop == group[0]
    ]
    is_whole = tuple(loop for i in used for loop in loop_groups[i]) == operand_map.dims
    require(is_whole, "an operand is broadcast or permuted within the merged dimensions")
    groups = tuple(map(tuple, consecutive_groups(len(loop_groups[i]) for i in used)))
    return AffineMap.projection(len(loop_groups), used), groups


def _narrow(b: Builder, value: Value, groups: Groups, *, is_input: bool) -> Value:
    op = value.producer
    if len(groups) == value.type.rank:
        return value
    if isinstance(op, tensor.ExpandShape) and op.groups == groups:
        return op.source
    require(not is_input, "another input would need a reshape of its own")
    return collapsed(b, value, groups)
