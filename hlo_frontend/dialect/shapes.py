"""MLIR's `shape` dialect, with which TensorFlow writes dynamic MHLO.

A shape is a tensor of indices or a `!shape.shape`, and a size is an index or a `!shape.size`.
A witness stands for a constraint that holds. Where MLIR would give an invalid shape, a run stops.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import DenseElements, Operation, Value, attribute, operand, operands, region
from conversion.ir.attribute_kinds import BOOL, DENSE, INDEX_INT, STRING
from typeconv import I1, INDEX, IntegerType, OpaqueType, TensorType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

WITNESS = OpaqueType("!shape.witness")
SHAPE, SIZE = OpaqueType("!shape.shape"), OpaqueType("!shape.size")
VALUE_SHAPE = OpaqueType("!shape.value_shape")


def _check_shapes(op: Operation, values: Sequence[Value]) -> None:
    for type in (value.type for value in values):
        is_tensor = isinstance(type, TensorType) and (type.rank, type.element) == (1, INDEX)
        if not is_tensor and type is not SHAPE:
            raise op.error(f"needs a shape as a tensor of indices, not {type}")


def _check_sizes(op: Operation, values: Sequence[Value]) -> None:
    for value in values:
        if value.type not in (INDEX, SIZE):
            raise op.error(f"needs a size or an index, not {value.type}")


class _ImpliedResult(Operation):
    """An op whose syntax leaves out the type of its result."""

    gives: ClassVar[Type]

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [cls.gives]

    def verify(self) -> None:
        check_types(self, "results", self.results, [self.gives])


class Shaping(Operation):
    pure = True

    def verify(self) -> None:
        _check_shapes(self, self.results)


class ShapeOf(Shaping, name="shape.shape_of"):
    source = operand()
    syntax = "$source$attrs : $type(source) -> $type(results)"


class ValueAsShape(Shaping, name="shape.value_as_shape"):
    source = operand(TensorType)
    syntax = ShapeOf.syntax

    def verify(self) -> None:
        super().verify()
        if self.source.type.rank != 1 or not isinstance(self.source.type.element, IntegerType):
            raise self.error(f"needs a vector of integers, not {self.source.type}")


class ConstShape(Shaping, name="shape.const_shape"):
    sizes = attribute(DENSE, "shape")
    syntax = "$attrs $sizes : $type(results)"

    @classmethod
    def parse_sizes(cls, parser: Parser, draft: Draft) -> None:
        sizes = parser.bracketed("[", parser.integer, "]")
        draft.attributes["shape"] = DenseElements.of(sizes, INDEX, [len(sizes)])

    def print_sizes(self, printer: Printer) -> str:
        return str(list(self.sizes.values()))


class Combination(Shaping):
    shapes = operands()
    syntax = "$shapes$attrs : $type(shapes) -> $type(results)"

    def verify(self) -> None:
        _check_shapes(self, [*self.shapes, *self.results])


class Broadcast(Combination, name="shape.broadcast"): ...


class ToExtentTensor(Broadcast, name="shape.to_extent_tensor"): ...


class FromExtentTensor(_ImpliedResult, Broadcast, name="shape.from_extent_tensor"):
    gives = SHAPE
    syntax = "$shapes$attrs : $type(shapes)"

    def verify(self) -> None:
        Broadcast.verify(self)


class AnyOf(Combination, name="shape.any"):
    """Gives any one of its operands, which are known to agree."""


class Concat(Combination, name="shape.concat"): ...


class FromExtents(_ImpliedResult, name="shape.from_extents"):
    sizes = operands()
    gives = SHAPE
    pure = True
    syntax = "$sizes$attrs : $type(sizes)"

    def verify(self) -> None:
        super().verify()
        _check_sizes(self, self.sizes)


class SplitAt(Operation, name="shape.split_at"):
    """A negative position counts from the end."""

    shape = operand()
    position = operand()
    result_count = 2
    pure = True

    def verify(self) -> None:
        _check_shapes(self, [self.shape, *self.results])
        _check_sizes(self, [self.position])


class ConstSize(_ImpliedResult, name="shape.const_size"):
    value = attribute(INDEX_INT)
    gives = SIZE
    pure = True
    syntax = "$value$attrs"


class SizeCast(_ImpliedResult):
    source = operand()
    pure = True

    def verify(self) -> None:
        super().verify()
        _check_sizes(self, self.operands)


class IndexToSize(SizeCast, name="shape.index_to_size"):
    gives = SIZE
    syntax = "$source$attrs"


class SizeToIndex(SizeCast, name="shape.size_to_index"):
    gives = INDEX
    syntax = "$source$attrs : $type(source)"


class Binary(Operation):
    """Arithmetic on two sizes, or elementwise on two shapes."""

    lhs = operand()
    rhs = operand()
    pure = True
    syntax = "$lhs, $rhs$attrs : $type(lhs), $type(rhs) -> $type(results)"

    @property
    def is_on_sizes(self) -> bool:
        return self.lhs.type in (INDEX, SIZE)

    def verify(self) -> None:
        (_check_sizes if self.is_on_sizes else _check_shapes)(self, [*self.operands, self.result])


class Add(Binary, name="shape.add"): ...


class Multiply(Binary, name="shape.mul"): ...


class Divide(Binary, name="shape.div"):
    """Rounds down."""


class Maximum(Binary, name="shape.max"): ...


class Minimum(Binary, name="shape.min"): ...


class Meet(Binary, name="shape.meet"):
    """Requires its operands to be equal, and gives their value."""

    message = attribute(STRING, "error", default="")
    pure = False
    syntax = "$lhs, $rhs{, error = $message}$attrs : $type(lhs), $type(rhs) -> $type(results)"


class Question(_ImpliedResult):
    shapes = operands()
    gives = I1
    pure = True
    syntax = "$shapes$attrs : $type(shapes)"

    def verify(self) -> None:
        super().verify()
        _check_shapes(self, self.shapes)


class IsBroadcastable(Question, name="shape.is_broadcastable"): ...


class IsEqual(Question, name="shape.shape_eq"): ...


class WithShape(_ImpliedResult, name="shape.with_shape"):
    source = operand()
    shape = operand()
    gives = VALUE_SHAPE
    pure = True
    syntax = "$source, $shape$attrs : $type(source), $type(shape)"


class ValueOf(Operation, name="shape.value_of"):
    pair = operand(OpaqueType)
    pure = True
    syntax = "$pair$attrs : $type(results)"


class Dim(Operation, name="shape.dim"):
    source = operand(TensorType)
    axis = operand()
    pure = True
    syntax = "$source, $axis$attrs : $type(source), $type(axis) -> $type(results)"

    def verify(self) -> None:
        _check_sizes(self, [self.axis, self.result])


class Measure(Operation):
    shape = operand()
    pure = True

    def verify(self) -> None:
        _check_shapes(self, [self.shape])
        _check_sizes(self, [*self.operands[1:], self.result])


class NumElements(Measure, name="shape.num_elements"):
    syntax = "$shape$attrs : $type(shape) -> $type(results)"


class Rank(Measure, name="shape.rank"):
    syntax = NumElements.syntax


class GetExtent(Measure, name="shape.get_extent"):
    axis = operand()
    syntax = "$shape, $axis$attrs : $type(shape), $type(axis) -> $type(results)"


class Constraint(_ImpliedResult):
    gives = WITNESS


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


class Yield(Terminator, name="shape.yield"): ...


class _WithBody(Operation):
    body = region()
    result_count = None

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []

    def print_results(self, printer: Printer) -> str:
        return f" -> ({', '.join(map(str, self.result_types))})" if self.results else ""


class Reduce(_WithBody, name="shape.reduce"):
    """Folds over a shape. The body gets an axis, its size, and the values so far."""

    shape = operand()
    initials = operands()
    ends_with = (Yield,)
    syntax = "($shape{, $initials}) : $type(shape)$results $body$attrs"

    def verify(self) -> None:
        _check_shapes(self, [self.shape])
        check_types(self, "initial values", self.initials, self.result_types)
        size = SIZE if self.shape.type is SHAPE else INDEX
        check_region(self, self.body, [INDEX, size, *self.result_types], self.result_types)


class Assuming(_WithBody, name="shape.assuming"):
    witness = operand()
    ends_with = (AssumingYield,)
    syntax = "$witness$results $body$attrs"

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [WITNESS])
        check_region(self, self.body, [], self.result_types)
