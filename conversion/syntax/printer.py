"""Writes IR as MLIR text. The same IR always gives the same text."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence, Set
from itertools import count
from weakref import WeakKeyDictionary

from conversion.diagnostics.strings import quote
from conversion.ir.blocks import SUCCESSORS, Blocks, successors_of
from conversion.ir.core import Operation, Region, Value
from conversion.ir.fields import SEGMENTS
from conversion.ir.module import Module
from conversion.ir.sharing import holds_only_our_ops
from conversion.ir.unregistered import UnregisteredOp
from conversion.syntax.blobs import MARK, with_blobs
from conversion.syntax.field_printer import FieldPrinter
from conversion.syntax.format import format_of, print_signature
from conversion.syntax.locations import LocationPrinter

_SHORT_NAMES = {"builtin.module": "module", "func.return": "return"}
_body_texts: WeakKeyDictionary[Region, dict[Hashable, str]] = WeakKeyDictionary()


def print_op(op: Operation, *, generic: bool = False, locations: bool = False) -> str:
    return "".join(print_pieces(op, generic=generic, locations=locations))


def print_pieces(op: Operation, *, generic: bool = False, locations: bool = False) -> Iterator[str]:
    """The text in pieces, of which none holds more than a part of a large constant."""
    printer = Printer(generic=generic, locations=locations)
    text = printer.operation(op)
    aliases = "".join(f"{alias} = {value}\n" for value, alias in printer.aliases.items())
    return with_blobs(f"{aliases}{text}\n{printer.location_printer.definitions()}", printer.blobs)


def _is_empty_module(region: Region) -> bool:
    """Whether a region is the body of an empty module, whose block needs a label.

    `{}` alone would be a region with no block, as a declaration has.
    """
    return region.first is None and isinstance(region.parent, Module)


class _Namespace:
    """The counters that name values.

    Scalar regions number their values afresh, so equal bodies have equal text.
    """

    def __init__(self, scalar_depth: int) -> None:
        self.scalar_depth = scalar_depth
        self.arguments, self.results = count(), count()
        marker = "s" * scalar_depth
        self.argument_prefix = f"%{marker[1:]}x" if marker else "%arg"
        self.result_prefix = f"%{marker}"


class Printer(FieldPrinter):
    def __init__(self, *, generic: bool = False, locations: bool = False) -> None:
        super().__init__()
        self.generic = generic
        self.locations, self.location_printer = locations, LocationPrinter()
        self.indent = ""
        self._namespace = _Namespace(0)
        self._templates: dict[Hashable, str] = {}

    # Values

    def name_arguments(self, region: Region, like: Region | None = None) -> list[str]:
        """Names a region's arguments, for syntax that shows them before the region."""
        space = self._namespace
        if like is None:
            names = [f"{space.argument_prefix}{next(space.arguments)}" for _ in region.args]
        else:
            names = [self._names[arg] for arg in like.args]
        self._names.update(zip(region.args, names, strict=True))
        return names

    def _name_results(self, results: Sequence[Value]) -> str:
        space = self._namespace
        name = f"{space.result_prefix}{next(space.results)}"
        if len(results) == 1:
            self._names[results[0]] = name
            return name
        self._names.update({result: f"{name}#{i}" for i, result in enumerate(results)})
        return f"{name}:{len(results)}"

    # Regions and ops

    def region(self, region: Region, *, label: bool = True, bare_end: bool = True) -> str:
        """Prints a region.

        `label=False` leaves out the label, for arguments that are already named. `bare_end=False`
        leaves out a terminator that has no operands.
        """
        outer_indent = self.indent
        lines = ["{"]
        if label and (region.args or (self.generic and _is_empty_module(region))):
            lines.append(outer_indent + self._label(0, region))
        self.indent += "  "
        for op in region:
            if type(op) is Blocks:
                for position, block in enumerate(op.blocks):
                    lines += [outer_indent + self._label(position, block)] if position else []
                    lines += map(self.operation, block)
            elif bare_end or op.operands or not op.is_terminator:
                lines.append(self.operation(op))
        self.indent = outer_indent
        lines.append(f"{outer_indent}}}")
        return "\n".join(lines)

    def body_of(self, op: Operation) -> str:
        """Prints an op's one region. The text of a shared one serves later modules too."""
        [body] = op.stored_regions
        if not (self._is_fixed(body) and holds_only_our_ops(body)):
            return self.region(op.regions[0])
        texts, key = _body_texts.setdefault(body, {}), (self.indent, self._namespace.scalar_depth)
        text = texts.get(key) or self.region(body)
        if "#" not in text and MARK not in text:  # aliases and blobs are numbered in each module
            texts[key] = text
        return text

    def _label(self, position: int, block: Region) -> str:
        pairs = zip(self.name_arguments(block), block.args, strict=True)
        arguments = ", ".join(f"{name}: {arg.type}" for name, arg in pairs)
        return f"^bb{position}{arguments and f'({arguments})'}:"

    def operation(self, op: Operation) -> str:
        results = f"{self._name_results(op.results)} = " if op.results else ""
        location = self._location(op) if self.locations else ""
        return f"{self.indent}{results}{self._from_template(op)}{location}"

    def _from_template(self, op: Operation) -> str:
        """Prints an op from a cached template.

        Ops of one form differ only in their operands' names.
        """
        key = op.form(), self.indent, self._namespace.scalar_depth
        names = [self._names.get(value, "%outside") for value in op.operands]
        template = self._templates.get(key)
        if template is None:
            distinct = 0 < len(names) == len(set(op.operands))
            if not (
                distinct and op.verified_by_form and all(map(self._is_fixed, op.stored_regions))
            ):
                return self._spell(op)
            self._names.update({value: f"\0{i}\1" for i, value in enumerate(op.operands)})
            text = self._spell(op).replace("{", "{{").replace("}", "}}")
            template = self._templates[key] = text.replace("\0", "{").replace("\1", "}")
            self._names.update(zip(op.operands, names, strict=True))
        return template.format(*names)

    def _is_fixed(self, region: Region) -> bool:
        """Whether a region's text is the same under every op that holds it."""
        return bool(region.shared) and region.scalar and not self.locations

    def _spell(self, op: Operation) -> str:
        op = op.as_printed()
        outer = self._namespace
        # MLIR starts afresh only in a function; in any other isolated op, outer names are taken.
        if op.scalar_regions or (
            op.isolated and (op.parent is None or "sym_name" in op.attributes)
        ):
            self._namespace = _Namespace(outer.scalar_depth + 1 if op.scalar_regions else 0)
        if self.generic or op.syntax is None:
            text = self._generic_form(op)
        else:
            text = _SHORT_NAMES.get(op.name, op.name) + format_of(type(op)).print(op, self)
        self._namespace = outer
        return text

    def _generic_form(self, op: Operation) -> str:
        declared: Set[str] = op.schema.by_key.keys()
        if isinstance(op, UnregisteredOp):
            properties = "" if op.properties is None else self.attribute(op.properties)
            declared = {"<properties>", SUCCESSORS}  # text that was not read stays an attribute
        else:
            spelled = (
                declared - {SUCCESSORS} - ({SEGMENTS} if op.implied_counts(op.operands) else set())
            )
            properties = self.op_attributes(op, [key for key in op.attributes if key in spelled])
        regions = ", ".join(map(self.region, op.regions))
        others = self.op_attributes(op, [key for key in op.attributes if key not in declared])
        targets = ", ".join(f"^bb{target}" for target in successors_of(op))
        return (
            f"{quote(op.name)}({self.values(op.operands)}){targets and f'[{targets}]'}"
            f"{properties and f' <{properties}>'}"
            f"{regions and f' ({regions})'}{others and ' '}{others} : {print_signature(op, self)}"
        )

    def _location(self, op: Operation) -> str:
        return f" {self.location_printer.spell(op.location)}" if op.location else ""
