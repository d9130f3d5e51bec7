"""The branches of MLIR's `cf` dialect. `lift-cf-to-scf` turns them into structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from conversion.interfaces.verification import check_types
from conversion.ir import DenseElements, Operation, Value, attribute, operand, operands, segments
from conversion.ir.attribute_kinds import DENSE, INT32_LIST, INT_LIST
from conversion.ir.blocks import SUCCESSORS, Blocks
from typeconv import I1, IntegerType, VectorType
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class AnyBranch(Operation):
    successors = attribute(INT_LIST, SUCCESSORS)
    result_count = 0
    is_terminator = True
    shows: tuple[str, ...] = (SUCCESSORS,)

    @property
    def passed(self) -> Sequence[Sequence[Value]]:
        """The arguments for each successor."""
        return [self.operands]

    def verify(self) -> None:
        owner = self.parent_op
        blocks = owner.blocks if isinstance(owner, Blocks) else ()
        if len(self.successors) != len(self.passed):
            raise self.error(f"has {len(self.successors)} successors, not {len(self.passed)}")
        for target, values in zip(self.successors, self.passed, strict=True):
            if target >= len(blocks):
                raise self.error("must branch to a block of its region")
            check_types(self, "successor operands", values, blocks[target].arg_types)

    def print_edges(self, printer: Printer) -> list[str]:
        return [
            f"^bb{target}({printer.values(values)} : {spell_types(x.type for x in values)})"
            if values
            else f"^bb{target}"
            for target, values in zip(self.successors, self.passed, strict=True)
        ]


def _parse_edge(parser: Parser, draft: Draft) -> list[Value]:
    """`^label(%a, %b : type, type)`. Adds the successor, and gives its arguments."""
    draft.attributes[SUCCESSORS] = *draft.attributes.get(SUCCESSORS, ()), parser.successor()
    if not parser.accept("("):
        return []
    if values := parser.values():
        parser.expect(":")
        parser.types_of(values)
    parser.expect(")")
    return values


class Branch(AnyBranch, name="cf.br"):
    arguments = operands()
    syntax = "$edge$attrs"

    @classmethod
    def parse_edge(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["arguments"] = _parse_edge(parser, draft)

    def print_edge(self, printer: Printer) -> str:
        return self.print_edges(printer)[0]


class ConditionalBranch(AnyBranch, name="cf.cond_br"):
    condition = operand()
    if_true = operands()
    if_false = operands()
    operand_counts = segments()
    weights = attribute(INT32_LIST, "branch_weights", default=())
    syntax = "$condition{ weights($weights)}, $both$attrs"

    @property
    def passed(self) -> Sequence[Sequence[Value]]:
        return self.if_true, self.if_false

    def verify(self) -> None:
        super().verify()
        check_types(self, "conditions", [self.condition], [I1])

    @classmethod
    def parse_both(cls, parser: Parser, draft: Draft) -> None:
        draft.fields["if_true"] = _parse_edge(parser, draft)
        parser.expect(",")
        draft.fields["if_false"] = _parse_edge(parser, draft)

    def print_both(self, printer: Printer) -> str:
        return ", ".join(self.print_edges(printer))


class Switch(AnyBranch, name="cf.switch"):
    """A multi-way branch. Its first successor is the default."""

    flag = operand(IntegerType)
    by_default = operands()
    by_case = operands()
    operand_counts = segments()
    case_values = attribute(DENSE, default=None)
    case_counts = attribute(INT32_LIST, "case_operand_segments")
    syntax = "$flag : $type(flag), [$table]$attrs"
    shows = (SUCCESSORS, "case_values", "case_operand_segments")

    @property
    def cases(self) -> list[int]:
        return [int(x.real) for x in self.case_values.values()] if self.case_values else []

    @property
    def passed(self) -> Sequence[Sequence[Value]]:
        values = iter(self.by_case)
        return [self.by_default, *(list(islice(values, count)) for count in self.case_counts)]

    def verify(self) -> None:
        counts, listed = self.case_counts, self.case_values.type.size if self.case_values else 0
        if listed != len(counts) or sum(counts) != len(self.by_case) or min(counts, default=0) < 0:
            raise self.error("needs a value and a group of operands for each case")
        super().verify()

    @classmethod
    def parse_table(cls, parser: Parser, draft: Draft) -> None:
        parser.expect("default :")
        draft.fields["by_default"], cases, counts = _parse_edge(parser, draft), [], []
        while parser.accept(",") and not parser.at("]"):
            cases.append(parser.integer())
            parser.expect(":")
            draft.fields["by_case"] += (values := _parse_edge(parser, draft))
            counts.append(len(values))
        draft.attributes["case_operand_segments"] = tuple(counts)
        if cases and isinstance(element := draft.fields["flag"][0].type, IntegerType):
            dense = DenseElements.of(cases, element, [len(cases)])
            draft.attributes["case_values"] = dense.with_type(VectorType((len(cases),), element))

    def print_table(self, printer: Printer) -> str:
        pairs = zip(["default", *self.cases], self.print_edges(printer), strict=True)
        return ", ".join(f"{case}: {edge}" for case, edge in pairs)
