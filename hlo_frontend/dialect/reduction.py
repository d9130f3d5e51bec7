"""Ops that map, combine or order elements by a region."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conversion.ir import Operation, Region, attribute, operands, region
from conversion.ir.attribute_kinds import BOOL, INT, INT_LIST
from conversion.ir.sharing import share
from conversion.syntax.parser import find_op_class
from hlo_frontend.dialect.base import HloOp, Return, compatible, other_axes, scalar_tensor
from hlo_frontend.dialect.elementwise import Binary
from hlo_frontend.dialect.sizes import Sizes
from typeconv import I1, TensorType, Type
from typeconv.caching import recent

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


@recent
def applying(kind: type[Operation], element: Type) -> Region:
    """The region that applies one binary op."""
    body = Region([scalar_tensor(element)] * 2)
    op = kind(body.args, body.arg_types[:1])
    body.insert(op)
    body.insert(Return(op.results))
    return share(body)


def applied_op(body: Region) -> type[Binary] | None:
    """The one binary op that a region applies to its two arguments, if that is all that it does."""
    op = body.first
    if isinstance(op, Binary) and op.operands == body.args and op.next is body.last:
        return type(op) if body.yielded == op.results and not op.attributes else None
    return None


class Reduce(HloOp, name="stablehlo.reduce"):
    inputs = operands(TensorType)
    initials = operands(TensorType)
    axes = attribute(INT_LIST, "dimensions")
    body = region()
    result_count = None
    syntax = "$pairs across dimensions = $axes$attrs : $signature$reducer"

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.inputs, "needs at least one input", "C3")
        for value, initial in zip(self.inputs, self.initials, strict=True):
            if not compatible(initial.type, scalar_tensor(value.type.element)):
                raise self.error(f"cannot reduce {value.type} from {initial.type}", "C2")
        shape = self.common_shape(sizes, self.inputs, "C1")
        self.check_axes("dimensions", self.axes, len(shape), "C4, C5")
        kept = [shape[axis] for axis in other_axes(len(shape), self.axes)]
        return [sizes.tensor(kept, x) for x in self.combined_elements(self.body, self.inputs, "C6")]

    @classmethod
    def parse_pairs(cls, parser: Parser, draft: Draft) -> None:
        def pair() -> None:
            parser.expect("(")
            draft.fields["inputs"].append(parser.value())
            parser.expect("init :")
            draft.fields["initials"].append(parser.value())
            parser.expect(")")

        parser.separated(pair)
        if parser.accept("applies"):
            start, kind = parser.position, find_op_class(parser.word())
            if not issubclass(kind, Binary):
                raise parser.error(f"'{kind.name}' is not an elementwise op of two operands", start)
            draft.regions.append(applying(kind, draft.operands[0].type.element))

    def print_pairs(self, printer: Printer) -> str:
        pairs = zip(self.inputs, self.initials, strict=True)
        text = ", ".join(f"({printer.value(x)} init: {printer.value(y)})" for x, y in pairs)
        return f"{text} applies {kind.name}" if (kind := self._short_form) else text

    @classmethod
    def parse_reducer(cls, parser: Parser, draft: Draft) -> None:
        """The arguments come in pairs, a pair for each input."""
        if not draft.regions:
            parser.expect("reducer")
            pairs = [parser.bracketed("(", parser.argument, ")") for _ in draft.fields["inputs"]]
            arguments = [x for pair in pairs for x in pair[:1]] + [
                x for pair in pairs for x in pair[1:]
            ]
            draft.regions.append(parser.region(cls, arguments))

    def print_reducer(self, printer: Printer) -> str:
        if self._short_form:
            return ""
        names, count = printer.name_arguments(self.body), len(self.inputs)
        typed = [f"{name}: {arg.type}" for name, arg in zip(names, self.body.args, strict=True)]
        pairs = " ".join(f"({typed[i]}, {typed[count + i]})" for i in range(count))
        return f"\n{printer.indent} reducer{pairs} {printer.region(self.body, label=False)}"

    @property
    def _short_form(self) -> type[Binary] | None:
        is_promoted = self.body.args[0].type.element is not self.inputs[0].type.element
        return None if is_promoted else applied_op(self.body)


class Sort(HloOp, name="stablehlo.sort"):
    inputs = operands(TensorType)
    axis = attribute(INT, "dimension", default=-1)
    is_stable = attribute(BOOL, default=False)
    comparator = region()
    result_count = None

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.inputs, "needs at least one input", "C1")
        rank = len(self.common_shape(sizes, self.inputs, "C3"))
        self.check(
            -rank <= self.axis < rank,
            f"has no dimension {self.axis} in {self.inputs[0].type}",
            "C4",
        )
        pairs = [scalar_tensor(value.type.element) for value in self.inputs for _ in range(2)]
        self.check_region(self.comparator, pairs, [scalar_tensor(I1)], "C5")
        return self.operand_types


class Map(HloOp, name="stablehlo.map"):
    inputs = operands(TensorType)
    axes = attribute(INT_LIST, "dimensions")
    body = region()

    def infer(self, sizes: Sizes) -> Type:
        self.check(self.inputs, "needs at least one input", "C2")
        shape, result = self.common_shape(sizes, self.inputs, "C1"), self.result.type
        self.check(self.axes == tuple(range(len(shape))), "must map over every axis in order", "C3")
        scalars = [scalar_tensor(type.element) for type in self.operand_types]
        self.check_region(self.body, scalars, [scalar_tensor(result.element)], "C4")
        return sizes.tensor(shape, result.element)
