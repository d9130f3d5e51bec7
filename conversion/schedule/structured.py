"""The transform ops that change the payload."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from conversion.dialects import transform
from conversion.dialects.linalg import Generic, LoopNest, Structured
from conversion.interfaces.constants import integer_constant, scalar_constant
from conversion.interfaces.traits import DestinationStyle
from conversion.ir import Attribute, Operation, ScalarAttr, Value
from conversion.ir.attributes import decode_element
from conversion.rewrite.greedy import apply_once
from conversion.rewrite.rules import Refusal, RuleSet
from conversion.schedule.interpreter import (
    DefiniteFailure,
    Payload,
    SilenceableFailure,
    State,
    action,
    at,
)
from conversion.syntax.literals import read_element
from conversion.syntax.printer import Printer
from conversion.transforms.dps import to_dps
from conversion.transforms.generics import is_old_form, plain_form_rules
from conversion.transforms.pad import Filler, pad
from conversion.transforms.specialize import generalization_rules, specialization_rules
from conversion.transforms.tile import tile
from typeconv import I1, INDEX, ComplexType, IntegerType, Type


def _targets(op: transform.Rewrite, state: State) -> Iterator[Operation]:
    for target in state[op.target]:
        if target.parent is None and target is not state.root:
            raise DefiniteFailure("one of its targets was inside another", op.location)
        yield target


def _linalg_targets(op: transform.Rewrite, state: State) -> Iterator[Structured]:
    for target in state[op.target]:
        if not isinstance(target, LoopNest):
            raise SilenceableFailure(
                "expected LinalgOp target", op.location, [at(target, "target op")]
            )
    for target in _targets(op, state):
        plain = _rewritten(target, plain_form_rules) if is_old_form(target) else target
        assert isinstance(plain, Structured)
        yield plain


def _rewritten(target: Operation, rules: RuleSet) -> Operation:
    """Applies rules that replace the target by one op, and gives that op.

    It may have no results, so it is found by its position.
    """
    following = target.next
    apply_once(target, rules)
    assert following is not None and following.previous is not None
    return following.previous


@contextmanager
def _refusals_as_failures(op: Operation, what: str, target: Operation) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        message = f"failed to {what} op: {refusal}"
        raise SilenceableFailure(message, op.location, [at(target, "target op")]) from None


@action(transform.ToDps)
def rewrite_in_dps(op: transform.ToDps, state: State) -> Sequence[Payload]:
    results = []
    for target in _targets(op, state):
        with _refusals_as_failures(op, "rewrite", target):
            results.append(target if isinstance(target, DestinationStyle) else to_dps(target))
    return [results]


@action(transform.Generalize, transform.Specialize)
def change_form(op: transform.Rewrite, state: State) -> Sequence[Payload]:
    specializes, results = isinstance(op, transform.Specialize), []
    rules = specialization_rules if specializes else generalization_rules
    for target in _linalg_targets(op, state):
        with _refusals_as_failures(op, op.name.rpartition(".")[2], target):
            changes = isinstance(target, Generic) == specializes
            results.append(_rewritten(target, rules) if changes else target)
    return [results]


@action(transform.TileUsingFor)
def tile_using_for(op: transform.TileUsingFor, state: State) -> Sequence[Payload]:
    """Tiles each target. A param or a handle gives one size for all targets, or one for each."""
    count = len(state[op.target])
    for value in op.dynamic_sizes:
        if len(state[value]) not in (1, count):
            raise SilenceableFailure(
                f"expected as many tile sizes ({len(state[value])}) as target ops ({count})",
                op.location,
            )
    results: list[Payload] = [[] for _ in op.results]
    for position, target in enumerate(_linalg_targets(op, state)):
        sizes = [
            x if isinstance(x, int) else _tile_size(op, state[x][position % len(state[x])], target)
            for x in op.sizes
        ]
        with _refusals_as_failures(op, "tile", target):
            tiled = tile(target, sizes, op.interchange)
        results[0].append(tiled.op)
        # As in MLIR, the loops come from the outermost in.
        for payload, loop in zip(results[1:], tiled.loops.values(), strict=False):
            payload.append(loop)
    return results


def _tile_size(op: Operation, entry: Operation | Attribute, target: Operation) -> int | Value:
    if not isinstance(entry, Operation):
        return _integer(op, entry, least=0)
    value = _index_result(op, entry)
    if (known := integer_constant(value)) is not None:
        return _integer(op, ScalarAttr.of(known, INDEX), least=0)
    if not any(_precedes(entry, outer) for outer in (target, *target.ancestors())):
        message = "a tile size must be computed before the op that it tiles"
        raise DefiniteFailure(message, op.location, [at(entry, "computed here")])
    return value


def _precedes(first: Operation, second: Operation) -> bool:
    current = first.next
    while current is not None and current is not second:
        current = current.next
    return current is second


def _integer(op: Operation, entry: Attribute, least: int) -> int:
    is_integer = isinstance(entry, ScalarAttr) and isinstance(entry.type, IntegerType)
    if not (is_integer and isinstance(entry, ScalarAttr) and entry.value.real >= least):
        raise SilenceableFailure(f"expected an integer of at least {least}", op.location)
    return int(entry.value.real)


def _index_result(op: Operation, producer: Operation) -> Value:
    if producer.result_types != [INDEX]:
        note = at(producer, f"has {len(producer.results)} results")
        raise DefiniteFailure("payload op must have exactly 1 index result", op.location, [note])
    return producer.result


@action(transform.Pad)
def pad_targets(op: transform.Pad, state: State) -> Sequence[Payload]:
    multiples = dict(
        zip(op.dimensions, (_multiple(op, x, state) for x in op.multiples), strict=True)
    )
    results = []
    for target in _linalg_targets(op, state):
        fillers = [
            _filler(op, entry, value.type.element, target)
            for entry, value in zip(op.values, target.operands, strict=False)
        ]
        with _refusals_as_failures(op, "pad", target):
            padded = pad(
                target, multiples, fillers, op.nofold_flags or op.pack_paddings, op.copy_back_op
            )
        results.append(padded)
    return (
        [padded.op for padded in results],
        [new for padded in results for new in padded.pads],
        [new for padded in results for new in padded.copies],
    )


def _multiple(op: transform.Pad, entry: int | Value, state: State) -> int:
    if isinstance(entry, int):
        return entry
    payload = state[entry]
    if transform.is_param(entry.type):
        if len(payload) != 1:
            raise SilenceableFailure("requires exactly one parameter associated", op.location)
        return _integer(op, payload[0], least=1)
    if len(payload) != 1:
        note = at(entry.producer or op, f"mapped to {len(payload)} payload ops")
        raise DefiniteFailure(
            "handle must be mapped to exactly one payload op", op.location, [note]
        )
    constant = scalar_constant(_index_result(op, payload[0]))
    if constant is None:
        note = at(payload[0], "its result is not constant")
        raise DefiniteFailure("requires a constant multiple", op.location, [note])
    return _integer(op, constant, least=1)


def _filler(op: Operation, entry: Attribute, element: Type, target: Operation) -> Filler:
    notes = [at(target, "when applied to this op")]
    if isinstance(entry, str):
        literal, _, spelled = (part.strip() for part in entry.partition(":"))
        with suppress(ValueError):
            if spelled in ("", str(element)):
                return decode_element(read_element(literal, element), element)
        message = f"'{op.name}' op expects a padding that parses to {element}, got \"{entry}\""
        raise DefiniteFailure(message, op.location, notes)
    if isinstance(entry, bool):
        entry = ScalarAttr(int(entry), I1)
    if isinstance(entry, ScalarAttr) and entry.type is element:
        return entry
    if isinstance(element, ComplexType) and isinstance(entry, tuple):
        parts = [
            x.value.real for x in entry if isinstance(x, ScalarAttr) and x.type is element.part
        ]
        if len(parts) == len(entry) == 2:
            return complex(*parts)
    found = Printer().attribute(entry)
    message = f"'{op.name}' op expects a padding value of type '{element}', got {found}"
    raise DefiniteFailure(message, op.location, notes)
