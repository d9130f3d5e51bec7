"""Loops, branches and tuples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from conversion.dialects.scf import parse_assignments, print_assignments
from conversion.ir import Value, attribute, operand, operands, region, regions
from conversion.ir.attribute_kinds import INT32
from conversion.syntax.format import parse_signature
from hlo_frontend.dialect.base import HloOp, scalar_tensor
from hlo_frontend.dialect.sizes import Sizes
from typeconv import I1, I32, TensorType, TupleType, Type
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class ControlFlow(HloOp):
    result_count = None
    gives_tensors = False
    takes_per_axis = True


class While(ControlFlow, name="stablehlo.while"):
    initials = operands()
    condition = region()
    body = region()
    syntax = "$loop"

    def infer(self, sizes: Sizes) -> list[Type]:
        carried = self.operand_types
        self.check_region(self.condition, carried, [scalar_tensor(I1)], "C1")
        self.check_region(self.body, carried, carried, "C2")
        return carried

    @classmethod
    def parse_loop(cls, parser: Parser, draft: Draft) -> None:
        arguments, initials = parse_assignments(parser)
        draft.fields["initials"], draft.result_types = initials, [x.type for x in initials]
        if initials:
            parser.expect(":")
            parser.types_of(initials)
        if parser.accept("attributes"):
            parser.attributes_into(draft)
        for keyword in ("cond", "do"):
            parser.expect(keyword)
            draft.regions.append(parser.region(cls, arguments))

    def print_loop(self, printer: Printer) -> str:
        text = print_assignments(printer, printer.name_arguments(self.condition), self.initials)
        printer.name_arguments(self.body, like=self.condition)
        if self.initials:
            text += f" : {spell_types(self.operand_types)}"
        if self.attributes:
            text += f" attributes {printer.op_attributes(self, self.attributes)}"
        condition, body = (printer.region(region, label=False) for region in self.regions)
        return f"{text}\n{printer.indent} cond {condition} do {body}"


class Branching(ControlFlow):
    selector = operand(TensorType)
    branches = regions()

    def check_branches(self, selector: Type) -> list[Type]:
        if self.selector.type is not scalar_tensor(selector):
            raise self.error(f"chooses by a {scalar_tensor(selector)}, not by {self.selector.type}")
        for branch in self.branches:
            self.check_region(branch, [], self.result_types)
        return self.result_types


class If(Branching, name="stablehlo.if"):
    def infer(self, sizes: Sizes) -> list[Type]:
        self.check_count("branches", self.branches, 2)
        return self.check_branches(I1)


class Case(Branching, name="stablehlo.case"):
    """An index out of range takes the last branch."""

    def infer(self, sizes: Sizes) -> list[Type]:
        self.check(self.branches, "needs at least one branch", "C1")
        return self.check_branches(I32)


class OptimizationBarrier(ControlFlow, name="stablehlo.optimization_barrier"):
    inputs = operands()
    syntax = "$attrs $inputs"

    def infer(self, sizes: Sizes) -> list[Type]:
        return self.operand_types

    @classmethod
    def implied_types(cls, operands: Sequence[Value], attributes: Mapping[str, Any]) -> list[Type]:
        return [value.type for value in operands]

    @classmethod
    def parse_inputs(cls, parser: Parser, draft: Draft) -> None:
        if not parser.accept("()"):
            draft.fields["inputs"] = parser.values()
            parser.expect(":")
            parser.types_of(draft.operands)

    def print_inputs(self, printer: Printer) -> str:
        return (
            f"{printer.values(self.inputs)} : {spell_types(self.operand_types)}"
            if self.inputs
            else "()"
        )


class Tuple(HloOp, name="stablehlo.tuple"):
    members = operands()
    gives_tensors = False
    takes_per_axis = True
    syntax = "$members$attrs : $types"

    def infer(self, sizes: Sizes) -> Type:
        return TupleType(tuple(self.operand_types))

    @classmethod
    def parse_types(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("("):
            parse_signature(parser, draft)
        else:
            draft.result_types = [parser.type()]

    def print_types(self, printer: Printer) -> str:
        return str(self.result.type)


class GetTupleElement(HloOp, name="stablehlo.get_tuple_element"):
    source = operand(TupleType)
    index = attribute(INT32)
    gives_tensors = False
    takes_per_axis = True
    syntax = "$source[$index]$attrs : $signature"

    @property
    def members(self) -> tuple[Type, ...]:
        assert isinstance(self.source.type, TupleType)
        return self.source.type.members

    def infer(self, sizes: Sizes) -> Type:
        self.check(
            0 <= self.index < len(self.members),
            f"has no member {self.index} in {self.source.type}",
            "C1",
        )
        return self.members[self.index]
