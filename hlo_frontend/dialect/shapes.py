"""The part of MLIR's `shape` dialect with which TensorFlow writes dynamic MHLO.

A shape is a tensor of indices, and a witness stands for a constraint that holds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import DenseElements, Operation, Value, attribute, operand, operands, region
from conversion.ir.attribute_kinds import BOOL, DENSE, STRING
from typeconv import I1, INDEX, IndexType, OpaqueType, TensorType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

WITNESS = OpaqueType("!shape.witness")


def _check_shapes(op: Operation, values: Sequence[Value]) -> None:
    for type in (value.type for value in values):
        if not isinstance(type, TensorType) or (type.rank, type.element) != (1, INDEX):
            raise op.error(f"needs a shape as a tensor of indices, not {type}")


class Shaping(Operation):
    pure = True

    def verify(self) -> None:
        _check_shapes(self, self.results)


class ShapeOf(Shaping, name="shape.shape_of"):
    source = operand(TensorType)
    syntax = "$source$attrs : $type(source) -> $type(results)"


class ConstShape(Shaping, name="shape.const_shape"):
    sizes = attribute(DENSE, "shape")
    syntax = "$attrs $sizes : $type(results)"

    @classmethod
    def parse_sizes(cls, parser: Parser, draft: Draft) -> None:
        sizes = parser.bracketed("[", parser.integer, "]")
        draft.attributes["shape"] = DenseElements.of(sizes, INDEX, [len(sizes)])

    def print_sizes(self, printer: Printer) -> str:
        return str(list(self.sizes.values()))


class Broadcast(Shaping, name="shape.broadcast"):
    shapes = operands()
    syntax = "$shapes$attrs : $type(shapes) -> $type(results)"

    def verify(self) -> None:
        _check_shapes(self, [*self.shapes, *self.results])


class ToExtentTensor(Broadcast, name="shape.to_extent_tensor"): ...


class Measure(Operation):
    shape = operand()
    pure = True

    def verify(self) -> None:
        _check_shapes(self, [self.shape])
        check_types(self, "results", self.results, [INDEX])


class NumElements(Measure, name="shape.num_elements"):
    syntax = "$shape$attrs : $type(shape) -> $type(results)"


class Rank(Measure, name="shape.rank"):
    syntax = NumElements.syntax


class GetExtent(Measure, name="shape.get_extent"):
    axis = operand(IndexType)
    syntax = "$shape, $axis$attrs : $type(shape), $type(axis) -> $type(results)"


class Constraint(Operation):
    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [WITNESS]

    def verify(self) -> None:
        check_types(self, "results", self.results, [WITNESS])


class ShapeConstraint(Constraint):
    shapes = operands()
    syntax = "$shapes$attrs : $type(shapes)"

    def verify(self) -> None:
        super().verify()
        _check_shapes(self, self.shapes)


class Broadcastable(ShapeConstraint, name="shape.cstr_broadcastable"): ...


class Equal(ShapeConstraint, name="shape.cstr_eq"): ...


class Require(Constraint, name="shape.cstr_require"):
    condition = operand()
    message = attribute(STRING, "msg")
    syntax = "$condition, $message$attrs"

    def verify(self) -> None:
        super().verify()
        check_types(self, "operands", self.operands, [I1])


class ConstWitness(Constraint, name="shape.const_witness"):
    holds = attribute(BOOL, "passing")
    syntax = "$holds$attrs"


class AssumingAll(Constraint, name="shape.assuming_all"):
    witnesses = operands()
    pure = True
    syntax = "$witnesses$attrs"


class AssumingYield(Terminator, name="shape.assuming_yield"): ...


class Assuming(Operation, name="shape.assuming"):
    witness = operand()
    body = region()
    result_count = None
    ends_with = (AssumingYield,)
    syntax = "$witness$results $body$attrs"

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [WITNESS])
        check_region(self, self.body, [], self.result_types)

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []

    def print_results(self, printer: Printer) -> str:
        return f" -> ({', '.join(map(str, self.result_types))})" if self.results else ""
