"""Scripts that steer transformations. A handle stands for payload ops, a param for attributes."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from conversion.dialects.builtin import Module, SymbolUser
from conversion.dialects.func import FunctionLike
from conversion.interfaces.shaped import Mixed, check_mixed, mix, parse_mixed, print_mixed
from conversion.interfaces.traits import Terminator
from conversion.interfaces.verification import check_region, check_types
from conversion.ir import (
    Attribute,
    Operation,
    Region,
    ScalarAttr,
    Value,
    attribute,
    operand,
    operands,
    region,
    segments,
)
from conversion.ir.attribute_kinds import (
    ANY,
    BOOL,
    BOOL_LIST,
    DICTIONARY,
    INT,
    INT_LIST,
    PRESENCE,
    STRING,
    SYMBOL,
    TYPE,
    IntegerList,
    ListOf,
    NumberedKeyword,
)
from typeconv import DYNAMIC, I32, I64, OpaqueType, Type

if TYPE_CHECKING:
    from conversion.syntax.field_parser import Draft
    from conversion.syntax.parser import Parser
    from conversion.syntax.printer import Printer

ANY_OP = OpaqueType("!transform.any_op")
I64_PARAM = OpaqueType("!transform.param<i64>")
ENTRY_POINT = "__transform_main"
READONLY, CONSUMED = "transform.readonly", "transform.consumed"
COPY_BACK_OPS = "bufferization.materialize_in_destination", "linalg.copy", "none"

_FAILURES = NumberedKeyword("- propagate suppress", I32)


def is_handle(type: Type) -> bool:
    return type is ANY_OP or required_name(type) is not None


def required_name(type: Type) -> str | None:
    """The name that every op of a `!transform.op<"name">` must have."""
    match = re.fullmatch(r'!transform\.op<"(.*)">', str(type))
    return match[1] if match else None


def is_param(type: Type) -> bool:
    return str(type).startswith(("!transform.param<", "!transform.any_param"))


class Effects(NamedTuple):
    consumed: Sequence[Value]
    read: Sequence[Value]
    produced: Sequence[Value]
    modifies_payload: bool


class TransformOp(Operation):
    """Works on the ops of its first operand. One that changes them consumes that handle."""

    modifies_payload: ClassVar[bool] = False

    @property
    def consumed(self) -> Sequence[Value]:
        return self.operands[:1] if self.modifies_payload else ()

    @property
    def effects(self) -> Effects:
        read = [value for value in self.operands if value not in self.consumed]
        return Effects(self.consumed, read, self.results, self.modifies_payload)

    def verify(self) -> None:
        for value in (*self.operands[:1], *self.results):
            if not is_handle(value.type):
                raise self.error(f"needs a handle such as {ANY_OP}, not {value.type}")
        for value in self.operands:
            if not (is_handle(value.type) or is_param(value.type)):
                raise self.error(f"needs a handle or a param, not {value.type}")


def consumed_in(body: Region) -> set[Value]:
    return {value for op in body.walk() if isinstance(op, TransformOp) for value in op.consumed}


# Control


class Yield(Terminator, name="transform.yield"): ...


class NamedSequence(FunctionLike, name="transform.named_sequence"):
    def consumes(self, position: int) -> bool:
        return any(CONSUMED in x.as_dict() for x in self.argument_attributes[position:][:1])

    def verify(self) -> None:
        super().verify()
        if self.body.last is not None and not isinstance(self.body.last, Yield):
            raise self.error("expects its region to end with 'transform.yield'")
        consumed = consumed_in(self.body)
        for position, argument in enumerate(self.body.args):
            if argument in consumed and not self.consumes(position):
                raise self.error(
                    f"argument #{position} is consumed in the body but is not marked as such"
                )


class Include(TransformOp, SymbolUser, name="transform.include"):
    arguments = operands()
    target = attribute(SYMBOL)
    failures = attribute(_FAILURES, "failure_propagation_mode")
    result_count = None
    syntax = "$target failures($failures) ($arguments)$attrs : $signature"

    @property
    def consumed(self) -> Sequence[Value]:
        module = next((outer for outer in self.ancestors() if isinstance(outer, Module)), None)
        sequence = module.symbols().get(self.target) if module else None
        if not isinstance(sequence, NamedSequence):
            return ()
        return [value for i, value in enumerate(self.operands) if sequence.consumes(i)]

    def verify(self) -> None:
        """Checks nothing: `verify_symbols` compares the types with those of the sequence."""

    def verify_symbols(self, symbols: dict[str, Operation]) -> None:
        sequence = symbols.get(self.target)
        if not isinstance(sequence, NamedSequence) or sequence.is_declaration:
            raise self.error("does not reference a named transform sequence")
        check_types(self, "operands", self.operands, sequence.type.inputs)
        check_types(self, "results", self.results, sequence.type.results)


class InlineSequence(TransformOp, name="transform.sequence"):
    """Runs its body on the ops of `root`, or else on the root of the payload."""

    root = operands()
    bindings = operands()
    operand_counts = segments()
    failures = attribute(_FAILURES, "failure_propagation_mode")
    body = region()
    result_count = None
    ends_with = (Yield,)
    syntax = "{ $root : $type(root)}{ -> $type(results)} failures($failures)$attributes $body"

    @property
    def consumed(self) -> Sequence[Value]:
        return self.root if consumed_in(self.body).intersection(self.body.args) else ()

    def verify(self) -> None:
        if self.bindings or len(self.root) > 1 or len(self.body.args) != 1:
            raise self.error("takes at most one operand, and its region one argument")
        check_region(self, self.body, self.operand_types or self.body.arg_types, self.result_types)

    @classmethod
    def parse_body(cls, parser: Parser, draft: Draft) -> None:
        body = parser.region(cls)
        if body.last is None or not body.last.is_terminator:
            body.insert(Yield())
        draft.regions.append(body)

    def print_body(self, printer: Printer) -> str:
        return printer.region(self.body)


# Handles and params


class ParamConstant(TransformOp, name="transform.param.constant"):
    value = attribute(ANY)
    syntax = "$value$attrs -> $type(results)"

    def verify(self) -> None:
        type = self.result.type
        if not is_param(type):
            raise self.error(f"must give a param such as {I64_PARAM}, not {type}")
        held = self.value.type if isinstance(self.value, ScalarAttr) else None
        if str(type) not in ("!transform.any_param", f"!transform.param<{held}>"):
            raise self.error(f"has a value that is not of the type of {type}")


class Match(TransformOp, name="transform.structured.match"):
    """The ops in or under its target that meet every condition that is given."""

    target = operand()
    names = attribute(ListOf(STRING), "ops", default=None)
    interface = attribute(
        NumberedKeyword("LinalgOp TilingInterface LoopLikeInterface", I32), default=None
    )
    wanted = attribute(DICTIONARY, "op_attrs", default=None)
    result_type = attribute(TYPE, "filter_result_type", default=None)
    input_types = attribute(ListOf(TYPE), "filter_operand_types", default=None)
    syntax = (
        "$braced{ attributes $wanted}{ filter_result_type = $result_type}"
        "{ filter_operand_types = $input_types} in $target$attrs : $signature"
    )
    shows = ("ops", "interface")

    @classmethod
    def parse_braced(cls, parser: Parser, draft: Draft) -> None:
        while key := next((key for key in cls.shows if parser.accept(f"{key} {{")), None):
            draft.attributes[key] = parser.attribute_of(cls.schema.by_key[key].kind, key)
            parser.expect("}")

    def print_braced(self, printer: Printer) -> str:
        names = "" if self.names is None else f" ops{{{printer.attribute(self.names)}}}"
        return names + (f" interface{{{self.interface}}}" if self.interface else "")


class SplitHandle(TransformOp, name="transform.split_handle"):
    target = operand()
    passes_empty = attribute(BOOL, "pass_through_empty_handle", default=True)
    fails_on_too_few = attribute(BOOL, "fail_on_payload_too_small", default=True)
    overflow_result = attribute(INT, default=None)
    result_count = None
    syntax = "$target$attrs : $signature"

    def verify(self) -> None:
        super().verify()
        if self.overflow_result is not None and self.overflow_result not in range(
            len(self.results)
        ):
            raise self.error("overflow_result is not a valid result index")


class MergeHandles(TransformOp, name="transform.merge_handles"):
    handles = operands()
    deduplicate = attribute(PRESENCE, default=False)
    syntax = "{deduplicate $deduplicate}$handles$attrs : $type(results)"

    def verify(self) -> None:
        if not is_param(self.result.type):
            super().verify()
        check_types(self, "operands", self.operands, self.result_types * len(self.operands))


class GetProducer(TransformOp, name="transform.get_producer_of_operand"):
    target = operand()
    position = attribute(INT, "operand_number")
    syntax = "$target[$position]$attrs : $signature"


# Transformations


class Rewrite(TransformOp):
    """Replaces each of its targets."""

    target = operand()
    modifies_payload = True
    syntax = "$target$attrs : $signature"


class ToDps(Rewrite, name="transform.structured.rewrite_in_destination_passing_style"): ...


class Generalize(Rewrite, name="transform.structured.generalize"): ...


class Specialize(Rewrite, name="transform.structured.specialize"): ...


class TileUsingFor(Rewrite, name="transform.structured.tile_using_for"):
    """Gives the tiled op, then one loop for each size that is not the literal 0."""

    dynamic_sizes = operands()
    static_sizes = attribute(INT_LIST, default=())
    interchange = attribute(INT_LIST, default=())
    scalable = attribute(BOOL_LIST, "scalable_sizes", default=())
    result_count = None
    syntax = "$target tile_sizes $static_sizes{ interchange = $interchange}$attrs : $signature"
    shows = ("scalable_sizes",)

    @property
    def sizes(self) -> Mixed:
        return mix(self.static_sizes, self.dynamic_sizes)

    def verify(self) -> None:
        super().verify()
        check_mixed(self, "sizes", self.static_sizes, self.dynamic_sizes)
        loops = sum(size != 0 for size in self.static_sizes)
        if len(self.results) != 1 + loops:
            raise self.error(
                f"expected number of loops to tile ({loops}) to match number of `loops` results "
                f"({len(self.results) - 1})"
            )
        if any(DYNAMIC < size < 0 for size in self.static_sizes) or any(self.scalable):
            raise self.error("expects tile sizes that are neither negative nor scalable")
        if not _is_permutation(self.interchange):
            raise self.error(f"expects interchange to be a permutation, not {[*self.interchange]}")

    @classmethod
    def parse_static_sizes(cls, parser: Parser, draft: Draft) -> None:
        parse_mixed(parser, draft, "static_sizes", "dynamic_sizes")
        draft.attributes["scalable_sizes"] = (0,) * len(draft.attributes["static_sizes"])

    def print_static_sizes(self, printer: Printer) -> str:
        return print_mixed(printer, self.sizes)


class _BracketedList(IntegerList):
    def encode(self, value: tuple[int, ...]) -> Attribute:
        return tuple(map(INT.encode, value))


_INTEGERS = _BracketedList(I64)


class Pad(Rewrite, name="transform.structured.pad"):
    """Pads the operands of linalg ops to static sizes. Gives the new ops, pads and copies."""

    dynamic_multiples = operands()
    static_multiples = attribute(INT_LIST, "static_pad_to_multiple_of", default=())
    values = attribute(ListOf(ANY), "padding_values", default=())
    dimensions = attribute(_INTEGERS, "padding_dimensions", default=())
    nofold_flags = attribute(_INTEGERS, default=())
    pack_paddings = attribute(_INTEGERS, default=())  # the older name of `nofold_flags`
    transposes = attribute(ListOf(_INTEGERS), "transpose_paddings", default=())
    copy_back_op = attribute(STRING, default=COPY_BACK_OPS[0])
    result_count = 3
    syntax = "$target$static_multiples$options : $signature"

    @property
    def multiples(self) -> Mixed:
        """The multiple for each of `dimensions`, by default 1."""
        return mix(self.static_multiples, self.dynamic_multiples) or [1] * len(self.dimensions)

    def verify(self) -> None:
        super().verify()
        check_mixed(self, "multiples", self.static_multiples, self.dynamic_multiples)
        for key in ("nofold_flags", "pack_paddings"):
            if not set(flags := self.attributes.get(key, ())) <= {0, 1}:
                raise self.error(f"expects {key} to contain booleans (0/1), found {list(flags)}")
        if any(dimension < 0 for dimension in self.dimensions):
            raise self.error(
                "expects padding_dimensions to contain positive integers, "
                f"found {list(self.dimensions)}"
            )
        if len(self.multiples) != len(self.dimensions):
            raise self.error("expects as many multiples as padding_dimensions")
        if any(DYNAMIC < multiple < 1 for multiple in self.static_multiples):
            raise self.error("expects the multiples to be positive")
        for transpose in self.transposes:
            if not _is_permutation(transpose):
                raise self.error(
                    f"expects transpose_paddings to be a permutation, found {list(transpose)}"
                )
        if self.copy_back_op not in COPY_BACK_OPS:
            raise self.error(f"invalid copy_back_op: it must be one of {', '.join(COPY_BACK_OPS)}")

    @classmethod
    def parse_static_multiples(cls, parser: Parser, draft: Draft) -> None:
        if parser.accept("pad_to_multiple_of"):
            parse_mixed(parser, draft, "static_pad_to_multiple_of", "dynamic_multiples")

    def print_static_multiples(self, printer: Printer) -> str:
        is_shown = bool(self.static_multiples)
        return f" pad_to_multiple_of {print_mixed(printer, self.multiples)}" if is_shown else ""

    @classmethod
    def parse_options(cls, parser: Parser, draft: Draft) -> None:
        if parser.at("{"):
            parser.attributes_into(draft)

    def print_options(self, printer: Printer) -> str:
        implied: Mapping[str, Any] = {key: f.default for key, f in self.schema.by_key.items()} | {
            "static_pad_to_multiple_of": self.static_multiples
        }
        shown = [key for key, value in self.attributes.items() if implied.get(key) != value]
        return f" {printer.op_attributes(self, shown)}" if shown else ""


def _is_permutation(numbers: Sequence[int]) -> bool:
    return sorted(numbers) == list(range(len(numbers)))
