"""Reads ops and regions, in their custom or generic form."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from conversion.diagnostics.location import Location, SourceText
from conversion.ir.attributes import DictAttr
from conversion.ir.blocks import SUCCESSORS, Blocks
from conversion.ir.core import OP_CLASSES, Operation, Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.ir.module import Module
from conversion.ir.unregistered import UnregisteredOp, unreadable, unregistered
from conversion.ir.verifier import verify
from conversion.on_demand import ALL_DIALECTS
from conversion.syntax.cursor import SPACE, token
from conversion.syntax.field_parser import VALUE_NAME, Argument, Draft, FieldParser
from conversion.syntax.format import format_of, parse_signature
from conversion.syntax.labels import LABEL, Layout, find_blocks
from conversion.syntax.resources import read_section
from conversion.syntax.statements import end_of_statement, symbol_defined_by
from typeconv import Type

OP_ALIASES: dict[str, str] = {
    "module": "builtin.module",
    "func": "func.func",
    "call": "func.call",
    "return": "func.return",
    "constant": "arith.constant",
}
DIALECT_ALIASES: dict[str, str] = {}
"""A dialect that is read as another, such as `mhlo` as `stablehlo`."""

_NAMES_IN_LINE = re.compile(rf"({VALUE_NAME}(?:#\d++)?)")
_DEFINITION = token(VALUE_NAME)
_LINE = re.compile(  # a short one that defines a value, and that the next line does not continue
    rf"(%[^\r\n]{{1,600}}+)\r?\n{SPACE}(?=[%}}]|return\b|[\w\"]++\.)"
)
_OPERAND_LIST = token(rf"(?:{VALUE_NAME}(?:#\d++)?|[\s,()])*+")
_DICTIONARY_START = re.compile(r'\{\s*+[\w$."]++\s*+[=,}]')
_ALIASED_LOCATION = re.compile(r"loc\(#[\w$.]++\)")


class _KnownLine(NamedTuple):
    """An op of one line. Another line that differs only in its names is the same op."""

    model: Operation
    result_types: list[Type]
    operand_places: list[tuple[int, Type]]  # where each stands among the line's parts, and its type


def parse_module(text: str, name: str = "<input>", blobs: Sequence[bytes] = ()) -> Module:
    """Reads and verifies a module. Ops at the top level are put into one."""
    parser = Parser(SourceText(name, text), blobs)
    module = parser.module()
    verify(module, parser.repeats)
    return module


def find_op_class(name: str) -> type[Operation]:
    dialect, _, rest = name.partition(".")
    renamed = OP_ALIASES.get(name) or f"{DIALECT_ALIASES.get(dialect, dialect)}.{rest}"
    if not rest and name not in OP_ALIASES:
        renamed = f"transform.{name}"  # MLIR leaves out the dialect within a `transform.sequence`
    if name not in OP_CLASSES and renamed not in OP_CLASSES:
        ALL_DIALECTS.load()  # most modules need only what is loaded already
    return OP_CLASSES.get(name) or OP_CLASSES.get(renamed) or unregistered(name)


def _parts_of(line: str) -> tuple[list[str], str | None]:
    """Splits a line into parts, with value names at the odd positions, and its location."""
    if line[-1] == ")":
        op, _, last = line.rpartition(" ")
        if _ALIASED_LOCATION.fullmatch(last):
            return _NAMES_IN_LINE.split(op), last
    return _NAMES_IN_LINE.split(line), None


class Parser(FieldParser):
    def __init__(self, source: SourceText, blobs: Sequence[bytes] = ()) -> None:
        super().__init__(source, blobs)
        self._known_lines: dict[tuple[str, ...], _KnownLine] = {}
        self.repeats: set[Operation] = set()
        self._layout: Layout | None = None  # of the region being read, once it branches
        self._owner: type[Operation] = Module  # of that region

    def module(self) -> Module:
        for control in "\0\1\2":  # no text has them, and the printer uses them as marks
            if (position := self.text.find(control)) >= 0:
                note = "if the file is in another encoding, such as UTF-16, save it as UTF-8"
                raise self.error("this is not MLIR text: it has a control byte", position, note)
        body = Region()
        while not self.at_end:
            if self.at(("#", "!")):
                self.alias_definition()
            elif self.at("{-#"):
                read_section(self, {})
            else:
                body.insert(self.operation())
        only = body.first
        if isinstance(only, Module) and only is body.last:
            only.detach()
            return only
        return Module(regions=[body], location=Location(self.source, 0))

    def _define(self, name: str, values: Sequence[Value], position: int) -> None:
        if name in self._scope:
            raise self.error(f"redefinition of '{name}'", position)
        self._scope[name] = values[0]
        if len(values) > 1:
            self._scope.update({f"{name}#{i}": value for i, value in enumerate(values)})

    # Regions

    def argument(self, type: Type | None = None) -> Argument:
        """Reads `%name: type`, or just the name if the type is given."""
        start, name = self.position, self.need(_DEFINITION, "an argument such as %arg0")
        if type is None:
            self.expect(":")
            type = self.type()
        return Argument(name, type, start, self.location())

    def region(self, owner: type[Operation], arguments: Sequence[Argument] = ()) -> Region:
        """Reads `{ ... }`. Its arguments are those given, or else those after a `^label`."""
        self.expect("{")
        if not arguments and self.take(LABEL):
            arguments = self._block_arguments()
        outer = self._scope, self._layout, self._owner
        self._scope, self._layout, self._owner = {} if owner.isolated else self._scope, None, owner
        outer_count = len(self._scope)
        with self.nested():
            region = self._block(arguments)
            if self.at("^"):
                self._later_blocks(region)
        self.expect("}")
        while len(self._scope) > outer_count:
            self._scope.popitem()
        self._scope, self._layout, self._owner = outer
        return region

    def successor(self) -> int:
        """Reads a `^label`, and gives the position of its block."""
        self._layout = self._layout or find_blocks(self)
        start, label = self.position, self.need(LABEL, "a block such as ^bb1")
        if label not in self._layout.numbers:
            raise self.error(f"no block after the entry of this region is named '{label}'", start)
        return self._layout.numbers[label]

    def _block_arguments(self) -> list[Argument]:
        arguments = self.bracketed("(", self.argument, ")") if self.at("(") else []
        self.expect(":")
        return arguments

    def _later_blocks(self, region: Region) -> None:
        if not self._owner.takes_blocks:
            raise self.error("expected a region with 1 block")
        location, blocks = Location(self.source, self.position), [Region()]
        layout = self._layout = self._layout or find_blocks(self)
        if layout.starts and min(layout.starts) != self.position:
            raise self.expected("an operation")
        if (end := region.last) is not None:
            end.detach()
            blocks[0].insert(end)
        for start in layout.starts:
            self.position = start
            self.take(LABEL)
            blocks.append(self._block(self._block_arguments()))
        self.position = layout.end
        region.insert(Blocks(regions=blocks, location=location))

    def _block(self, arguments: Sequence[Argument]) -> Region:
        region = Region(argument.type for argument in arguments)
        for argument, value in zip(arguments, region.args, strict=True):
            self._define(argument.name, [value], argument.position)
        while not self.at(("}", "^")):
            self._repeat_known_lines(region)
            if not self.at(("}", "^")):
                region.insert(self.operation())
        return region

    # Operations

    def _repeat_known_lines(self, region: Region) -> None:
        """Reads ops for as long as each line differs from an earlier one only in its names.

        It stops where the slow path may have something to say, such as an error.
        """
        text, scope = self.text, self._scope
        while line := _LINE.match(text, self.position):
            parts, annotation = _parts_of(line[1])
            known = self._known_lines.get(tuple(parts[::2]))
            if known is None or parts[1] in scope or "#" in parts[1]:
                break
            model, result_types, places = known
            operands = []
            for place, wanted in places:
                value = scope.get(parts[place])
                if value is None or value.type is not wanted:
                    return
                operands.append(value)
            location = Location(self.source, self.position, annotation)
            regions = model.stored_regions
            op = type(model)(operands, result_types, model.attributes, regions, location)
            region.insert(op)
            self.repeats.add(op)
            scope[parts[1]], self.position = op.results[0], line.end()

    def operation(self) -> Operation:
        start = self.position
        op = self._read_operation()
        op.location = Location(self.source, start, self.location())
        line = _LINE.match(self.text, start)
        if line and line.end() == self.position and len(op.results) == 1:
            parts, annotation = _parts_of(line[1])
            if annotation == op.location.annotation:
                self._remember(op, parts)
        return op

    def _remember(self, op: Operation, parts: list[str]) -> None:
        places = {self._scope.get(parts[place]): place for place in range(1, len(parts), 2)}
        names_are_clear = len(places) == len(parts) // 2 == 1 + len(op.operands)
        is_whole = op.verified_by_form and all(region.shared for region in op.stored_regions)
        if is_whole and names_are_clear and places.keys() == {op.result, *op.operands}:
            operand_places = [(places[value], value.type) for value in op.operands]
            known = _KnownLine(op, op.result_types, operand_places)
            self._known_lines[tuple(parts[::2])] = known

    def _read_operation(self) -> Operation:
        start = self.position
        result_names = []
        if self.at("%"):
            result_names = self.separated(self._result_name)
            self.expect("=")
        if self.at_end or not (self.at('"') or self.text[self.position].isalpha()):
            raise self.expected("an operation")
        draft, operands = (
            self._generic_form() if self.at('"') else self._custom_form(bool(result_names))
        )
        types = draft.result_types
        if types is None:
            types = draft.op_class.implied_types(operands, draft.attributes)
        op = draft.op_class(operands, types, draft.attributes, draft.regions)

        named = sum(count for _, count in result_names)
        if result_names and named != len(op.results):
            raise self.error(f"'{op.name}' has {len(op.results)} results, not {named}", start)
        results = iter(op.results)
        for name, count in result_names:
            self._define(name, [next(results) for _ in range(count)], start)
        return op

    def _result_name(self) -> tuple[str, int]:
        name = self.need(_DEFINITION, "a result such as %0")
        return name, max(1, self.integer()) if self.accept(":") else 1

    def _generic_form(self) -> tuple[Draft, list[Value]]:
        draft = Draft(find_op_class(self.string()))
        operands = self.bracketed("(", self.value, ")")
        draft.fields = {"": operands}
        if self.at("["):
            draft.attributes[SUCCESSORS] = tuple(self.bracketed("[", self.successor, "]"))
        if self.accept("<"):
            if issubclass(draft.op_class, UnregisteredOp):
                draft.attributes["<properties>"] = DictAttr.of(self.dictionary())
            else:
                self.attributes_into(draft)
            self.expect(">")
        if self.at("("):
            draft.regions = self.bracketed("(", lambda: self.region(draft.op_class), ")")
        if self.at("{"):
            self.attributes_into(draft)
        self.expect(":")
        parse_signature(self, draft)
        if SEGMENTS not in draft.attributes and (counts := draft.op_class.implied_counts(operands)):
            draft.attributes[SEGMENTS] = counts
        return draft, operands

    def _custom_form(self, has_results: bool) -> tuple[Draft, list[Value]]:
        start = self.position
        draft = Draft(find_op_class(self.word()))
        if issubclass(draft.op_class, UnregisteredOp):
            if self._owner is Module and not has_results and "." in draft.op_class.name:
                self._skip_unknown_declaration(draft, start)
            else:
                self._skip_unknown_op(draft, start)
        elif draft.op_class.syntax is None:
            raise self.error(f"'{draft.op_class.name}' has only the generic form", start)
        else:
            format_of(draft.op_class).parse(self, draft)
        if SEGMENTS in draft.op_class.schema.by_key:
            draft.attributes[SEGMENTS] = tuple(map(len, draft.fields.values()))
        return draft, draft.operands

    def _skip_unknown_declaration(self, draft: Draft, start: int) -> None:
        """Skips an unknown module-level op of any length.

        It does no harm unless something uses it.
        """
        end = end_of_statement(self, start)
        draft.op_class = unreadable(draft.op_class.name)
        draft.attributes["<syntax>"] = text = self.text[start:end]
        if name := symbol_defined_by(text):
            draft.attributes["<symbol>"] = name
        self.move_to(end)

    def _skip_unknown_op(self, draft: Draft, start: int) -> None:
        """Skips a one-line op of unknown syntax, so that all such ops can be reported together.

        A rule may still lower it, if it has nothing but operands, attributes and types.
        """
        name = draft.op_class.name
        end = self.text.find("\n", start)
        line = self.text[start : len(self.text) if end < 0 else end].partition(" loc(")[0]
        head, colon, types = line.rpartition(" : ")
        if "." not in name or not colon or line.count("{") != line.count("}"):
            note = "any op is read in the generic form, which --mlir-print-op-generic writes"
            raise self.error(f"unknown op '{name}'", start, note if "." in name else "")
        mentioned = _NAMES_IN_LINE.findall(head)
        inputs = draft.fields["inputs"] = [self._scope[x] for x in mentioned if x in self._scope]
        self.take(_OPERAND_LIST)
        if _DICTIONARY_START.match(self.text, self.position, start + len(head)):
            self.attributes_into(draft)
        if self.position != start + len(head) + len(" ") or len(inputs) < len(mentioned):
            draft.op_class = unreadable(name)
        draft.attributes["<syntax>"] = self.checked(start, lambda: self.self_contained(line))
        self.move_to(start + len(line) - len(re.split(r"->| to | into ", types)[-1]))
        draft.result_types = self.result_types() if self.at("(") else self.types()
