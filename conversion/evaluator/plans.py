"""What is the same in every run of a structured op, so that one in a loop is read only once."""

from functools import cached_property
from typing import NamedTuple

from conversion.dialects import linalg
from conversion.evaluator.scalars import chaining_ufunc_of
from conversion.evaluator.values import held_dtype
from conversion.ir import Operation, Region, Value
from typeconv import ShapedType


class Reduction(NamedTuple):
    """A body in which each result combines its total with a term, by a ufunc."""

    combiners: list[Operation]
    terms: list[Value]
    other_ops: list[Operation]


class Plan:
    def __init__(self, op: linalg.Structured) -> None:
        self.body, self.maps, self.output_maps = op.body, op.maps, op.output_maps
        self.input_count = len(op.inputs)
        self.output_dtypes = [held_dtype(output.type.element) for output in op.outputs]
        self.reads_output = [op.reads_output(i) for i in range(len(op.outputs))]
        self.is_vectorisable = is_vectorisable(self.body)

    @cached_property
    def reduction(self) -> Reduction | None:
        combiners, terms = [], []
        totals = self.body.args[self.input_count :]
        for total, result in zip(totals, self.body.yielded, strict=True):
            op = result.producer
            is_sole_use = len(total.uses) == len(result.uses) == 1 and total.users == [op]
            if not (op and is_sole_use and chaining_ufunc_of(op)):
                return None
            combiners.append(op)
            terms.append(next(x for x in op.operands if x is not total))
        return Reduction(combiners, terms, [op for op in self.body.body() if op not in combiners])


def is_vectorisable(body: Region) -> bool:
    ops = body.walk()
    makes_containers = any(isinstance(type, ShapedType) for op in ops for type in op.result_types)
    return not makes_containers and not any(op.has_effects and not op.is_terminator for op in ops)
