"""Structured control flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import Operation, Region, Value, operand, operands, region, segments
from typeconv import I1, INDEX, IndexType, IntegerType, Type
from typeconv.types import spell_types

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Argument, Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer


class Yield(Terminator, name="scf.yield"): ...


class Reduce(Terminator, name="scf.reduce"):
    """Ends the body of an `scf.parallel`. Reductions in one are not supported."""


class Condition(Operation, name="scf.condition"):
    """Passes `values` to the loop's body if `condition` holds, and else out of the loop."""

    condition = operand()
    values = operands()
    result_count = 0
    is_terminator = True
    syntax = "($condition)$attrs{ $values : $type(values)}"


def parse_assignments(parser: Parser) -> tuple[list[Argument], list[Value]]:
    """Parses `(%argument = %initial, ...)`."""

    def assignment() -> tuple[Argument, Value]:
        argument = parser.argument(INDEX)
        parser.expect("=")
        initial = parser.value()
        return argument._replace(type=initial.type), initial

    pairs = parser.bracketed("(", assignment, ")")
    return [argument for argument, _ in pairs], [initial for _, initial in pairs]


def print_assignments(printer: Printer, names: Sequence[str], initials: Sequence[Value]) -> str:
    pairs = zip(names, initials, strict=True)
    return f"({', '.join(f'{name} = {printer.value(initial)}' for name, initial in pairs)})"


def _parse_body(
    parser: Parser, draft: Draft, arguments: Sequence[Argument] = (), end: type[Terminator] = Yield
) -> None:
    """Parses a region, whose terminator may be left out if it yields nothing."""
    body = parser.region(draft.op_class, arguments)
    if body.last is None or not body.last.is_terminator:
        body.insert(end())
    draft.regions.append(body)


def _print_body(printer: Printer, body: Region) -> str:
    return printer.region(body, label=False, bare_end=False)


def _print_arrow(types: Sequence[Type]) -> str:
    return f" -> ({spell_types(types)})" if types else ""


class For(Operation, name="scf.for"):
    lower = operand(IntegerType)
    upper = operand(IntegerType)
    step = operand(IntegerType)
    initials = operands()
    body = region()
    result_count = None
    pure = True
    ends_with = (Yield,)
    syntax = "$loop$attrs"

    def verify(self) -> None:
        counter, carried = self.lower.type, self.result_types
        check_types(self, "operands", self.operands, [counter] * 3 + carried)
        check_region(self, self.body, [counter, *carried], carried)

    @classmethod
    def parse_loop(cls, parser: Parser, draft: Draft) -> None:
        counter = parser.argument(INDEX)
        for word, field in (("=", "lower"), ("to", "upper"), ("step", "step")):
            parser.expect(word)
            draft.fields[field] = [parser.value()]
        carried: list[Argument] = []
        if parser.accept("iter_args"):
            carried, draft.fields["initials"] = parse_assignments(parser)
            parser.expect("->")
            draft.result_types = parser.result_types()
        if parser.accept(":"):
            counter = counter._replace(type=parser.type())
        _parse_body(parser, draft, [counter, *carried])

    def print_loop(self, printer: Printer) -> str:
        counter, *carried = printer.name_arguments(self.body)
        lower, upper, step = map(printer.value, self.operands[:3])
        text = f"{counter} = {lower} to {upper} step {step}"
        if carried:
            text += f" iter_args{print_assignments(printer, carried, self.initials)}"
        text += _print_arrow(self.result_types)
        if self.lower.type is not INDEX:
            text += f" : {self.lower.type}"
        return f"{text} {_print_body(printer, self.body)}"


class Parallel(Operation, name="scf.parallel"):
    """A loop nest whose iterations may run in any order, or at once."""

    lowers = operands(IndexType)
    uppers = operands(IndexType)
    steps = operands(IndexType)
    initials = operands()
    operand_counts = segments()
    body = region()
    result_count = 0
    pure = True
    ends_with = (Reduce,)
    syntax = "$loop$attrs"

    def verify(self) -> None:
        depth = len(self.lowers)
        if self.operand_counts != (depth, depth, depth, 0) or depth == 0:
            raise self.error("needs a lower bound, an upper bound and a step for each of its loops")
        check_region(self, self.body, [INDEX] * depth, [])

    @classmethod
    def parse_loop(cls, parser: Parser, draft: Draft) -> None:
        counters = parser.bracketed("(", lambda: parser.argument(INDEX), ")")
        for word, field in (("=", "lowers"), ("to", "uppers"), ("step", "steps")):
            parser.expect(word)
            draft.fields[field] = parser.bracketed("(", parser.value, ")")
        _parse_body(parser, draft, counters, Reduce)

    def print_loop(self, printer: Printer) -> str:
        counters = ", ".join(printer.name_arguments(self.body))
        lowers, uppers, steps = map(printer.values, (self.lowers, self.uppers, self.steps))
        body = _print_body(printer, self.body)
        return f" ({counters}) = ({lowers}) to ({uppers}) step ({steps}) {body}"


class While(Operation, name="scf.while"):
    initials = operands()
    before = region()
    after = region()
    result_count = None
    pure = True
    ends_with = (Condition, Yield)
    syntax = "$loop do $after$attributes"

    def verify(self) -> None:
        if not isinstance(self.before.last, Condition) or not isinstance(self.after.last, Yield):
            raise self.error("needs regions that end with 'scf.condition' and with 'scf.yield'")
        check_region(self, self.before, self.operand_types, [I1, *self.result_types])
        check_region(self, self.after, self.result_types, self.operand_types)

    @classmethod
    def parse_loop(cls, parser: Parser, draft: Draft) -> None:
        carried, initials = parse_assignments(parser) if parser.at("(") else ([], [])
        parser.expect(":")
        start, signature = parser.position, parser.function_type()
        parser.check_types(initials, signature.inputs, start)
        draft.fields["initials"], draft.result_types = initials, list(signature.results)
        draft.regions.append(parser.region(cls, carried))

    def print_loop(self, printer: Printer) -> str:
        carried = print_assignments(printer, printer.name_arguments(self.before), self.initials)
        signature = f"({spell_types(self.operand_types)}) -> ({spell_types(self.result_types)})"
        assignments = f" {carried}" if self.initials else ""
        return f"{assignments} : {signature} {printer.region(self.before, label=False)}"


class If(Operation, name="scf.if"):
    """A two-way branch. If it has no results, `otherwise` may be empty."""

    condition = operand()
    then = region()
    otherwise = region()
    result_count = None
    pure = True
    syntax = "$condition$branches$attrs"

    def verify(self) -> None:
        check_types(self, "operands", self.operands, [I1])
        has_else = self.results or self.otherwise.first
        for branch in self.regions if has_else else [self.then]:
            if not isinstance(branch.last, Yield):
                raise self.error("expects its regions to end with 'scf.yield'")
            check_region(self, branch, [], self.result_types)

    @classmethod
    def parse_branches(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []
        _parse_body(parser, draft)
        if parser.accept("else"):
            _parse_body(parser, draft)
        else:
            draft.regions.append(Region())

    def print_branches(self, printer: Printer) -> str:
        branches = (_print_body(printer, branch) for branch in self.regions if branch.first)
        return f"{_print_arrow(self.result_types)} {' else '.join(branches)}"


class ExecuteRegion(Operation, name="scf.execute_region"):
    """Runs its body once. It allows several blocks inside a region that may have only one."""

    body = region()
    result_count = None
    takes_blocks = True
    ends_with = (Yield,)
    syntax = "$results $body$attrs"

    def verify(self) -> None:
        check_region(self, self.body, [], self.result_types)

    @classmethod
    def parse_results(cls, parser: Parser, draft: Draft) -> None:
        draft.result_types = parser.result_types() if parser.accept("->") else []

    def print_results(self, printer: Printer) -> str:
        return _print_arrow(self.result_types)


CARRIERS = For, While, If, Yield, Condition
"""The ops that pass values of any type into or out of regions."""
