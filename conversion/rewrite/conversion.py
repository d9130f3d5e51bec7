"""The dialect-conversion driver. It makes one pass, and never rolls back.

The IR is valid at every step: where a converted value meets an op that is not yet converted, or
the other way round, an `unrealized_conversion_cast` stands between them. At the end, the type
converter's materializations turn those that are left into real ops.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto

from conversion.dialects.builtin import UnrealizedCast
from conversion.emit import Builder
from conversion.ir import ConversionError, Diagnostic, Operation, Region, Value
from conversion.ir.unregistered import UnregisteredOp
from conversion.rewrite.casts import cancel_round_trips
from conversion.rewrite.converted_view import view_of
from conversion.rewrite.legality import Target
from conversion.rewrite.replay import Replay, situation
from conversion.rewrite.rules import Outcome, Refusal, Rule, RuleSet, discard_attempt, ops_between
from conversion.rewrite.tracing import LISTENER, Attempt
from typeconv import Materialization, Type, TypeConverter
from typeconv.types import spell_types

__all__ = ["Conversion", "Mode", "Rewriter", "Target"]

Adapter = Callable[[Builder, Value, Type], Value | None]
"""Casts a rule's result to the converted type, or gives None if it cannot."""

_DEEPEST_REWRITE = 100


class Mode(Enum):
    PARTIAL = auto()  # illegal ops must go; ops that the target does not mention may stay
    FULL = auto()  # only legal ops may stay


class Conversion:
    """A target, the rules that reach it, and how types change on the way.

    A rule is `rule(op, new, rewriter)`. `new` reads like `op`, but its operands are converted;
    the types in `op` are still the original ones, and so tell the signedness.

    `prologue(op, rewriter)` builds what must come before an op, whichever rule then takes it.
    `local_conditions` promises that the target's conditions look only at the op and its region,
    so that equal bodies need be asked only once.
    """

    def __init__(
        self,
        target: Target,
        rules: RuleSet,
        types: TypeConverter | None = None,
        adapter: Adapter | None = None,
        *,
        prologue: Callable[[Operation, Rewriter], None] | None = None,
        local_conditions: bool = False,
    ) -> None:
        self.target, self.rules, self.adapter = target, rules, adapter
        self.types = types or TypeConverter()
        self.prologue, self.local_conditions = prologue, local_conditions

    def apply(self, root: Operation, mode: Mode = Mode.PARTIAL) -> None:
        """Converts the ops under `root`. A ConversionError lists all that are left, and why."""
        if failures := Rewriter(self, mode).run(root):
            raise ConversionError.of_all(map(_explain, failures, failures.values()))

    def analyze(self, root: Operation) -> dict[Operation, Sequence[str]]:
        """The ops that a full conversion would leave, with each rule's reason. Changes nothing."""
        trial = root.clone()
        origins = dict(zip(trial.walk(), root.walk(), strict=True))
        failures = Rewriter(self, Mode.FULL).run(trial)
        return {origins.get(op, op): reasons for op, reasons in failures.items()}


def _explain(op: Operation, reasons: Sequence[str]) -> Diagnostic:
    if not reasons:
        cause = "is not a known op" if isinstance(op, UnregisteredOp) else "has no lowering"
        return Diagnostic(f"'{op.name}' {cause}", op.location)
    return Diagnostic(f"cannot lower '{op.name}': {reasons[0]}", op.location, tuple(reasons[1:]))


class Rewriter(Builder):
    """The builder that conversion rules get. It also runs the conversion."""

    def __init__(self, conversion: Conversion, mode: Mode) -> None:
        super().__init__()
        self.types = conversion.types
        self._conversion, self._mode = conversion, mode
        self._failures: dict[Operation, list[str]] = {}
        self._casts: dict[Operation, Sequence[Materialization]] = {}
        self._shared_bodies: dict[Region, bool] = {}  # whether each may stay as it is
        self._replays: dict[Hashable, Replay] = {}
        self._depth = 0
        self._listener = LISTENER.get()

    # For rules

    def converted(self, value: Value, types: Sequence[Type] | None = None) -> Sequence[Value]:
        """The converted values that stand for a value, through a cast if one is needed."""
        wanted = self.types.convert(value.type) if types is None else tuple(types)
        if wanted == (value.type,):
            return (value,)
        cast = value.producer
        is_whole_cast = isinstance(cast, UnrealizedCast) and len(cast.results) == 1
        if cast and is_whole_cast and tuple(cast.operand_types) == wanted:
            return cast.operands
        return self._cast([value], wanted, self.types.target_materializations) if wanted else ()

    def unconverted(self, values: Sequence[Value], type: Type) -> Value:
        """Casts converted values back to the original type, for ops not yet converted."""
        values = self._adapted(values, self.types.convert(type))
        if len(values) == 1 and values[0].type is type:
            return values[0]
        return self._cast(values, [type], self.types.source_materializations)[0]

    def convert_signature(self, region: Region, types: TypeConverter | None = None) -> None:
        """Converts a region's arguments in place; its ops see them through casts."""
        signature = (types or self.types).convert_signature(region.arg_types)
        if signature.converted == signature.original:
            return
        old_arguments, first = region.args, region.first
        region.args = [Value(type) for type in signature.converted]
        outer = self.region, self.before, self._scope
        self.region, self.before, self._scope = region, first, None
        for old, group in zip(old_arguments, signature.regroup(region.args), strict=True):
            if old.uses:
                old.replace_with(self.unconverted(group, old.type))
        self.region, self.before, self._scope = outer

    def convert_inline(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """Converts a copy of a region's ops at this place, and gives the values that it yields."""
        groups = self.types.convert_signature(region.arg_types).regroup(arguments)
        mapping = {
            arg: self.unconverted(group, arg.type)
            for arg, group in zip(region.args, groups, strict=True)
        }
        copies = [self.insert(op.clone(mapping, self.location)) for op in region]
        place = self.region, self.before, self.location
        self._convert_all(copies[:-1])
        self.move_before(copies[-1])
        yielded = [new for value in copies[-1].operands for new in self.converted(value)]
        copies[-1].erase()
        self.region, self.before, self.location = place
        return yielded

    def _adapted(self, values: Sequence[Value], types: Sequence[Type]) -> Sequence[Value]:
        adapter = self._conversion.adapter
        if adapter is None or len(values) != len(types):
            return values
        pairs = zip(values, types, strict=True)
        return [x if x.type is type else adapter(self, x, type) or x for x, type in pairs]

    def _cast(
        self, values: Iterable[Value], types: Iterable[Type], hooks: Sequence[Materialization]
    ) -> list[Value]:
        cast = self.create(UnrealizedCast, values, types)
        self._casts[cast] = hooks
        return cast.results

    # The driver

    def run(self, root: Operation) -> dict[Operation, list[str]]:
        self._convert_regions(root)
        self._settle_casts()
        return {op: reasons for op, reasons in self._failures.items() if op.parent is not None}

    def _convert_all(self, ops: Iterable[Operation]) -> None:
        target = self._conversion.target
        for op in ops:
            if op.parent is None or op in self._failures:
                continue
            if target.is_legal(op) or op in self._casts:
                if op.stored_regions and not target.statement(type(op)).is_recursive:
                    self._convert_regions(op)
            elif not self._rewrite(op):
                self._convert_regions(op)

    def _convert_regions(self, op: Operation) -> None:
        if not all(map(self._stays_shared, op.stored_regions)):
            for region in op.regions:
                self._convert_all(list(region))

    def _stays_shared(self, region: Region) -> bool:
        if not region.shared:
            return False
        if region not in self._shared_bodies:
            self._shared_bodies[region] = all(map(self._is_legal_while_shared, region.skim()))
        return self._shared_bodies[region]

    def _is_legal_while_shared(self, op: Operation) -> bool:
        """Whether an op of a shared body is legal.

        No rule or condition of a user's may run to decide that.
        """
        conversion = self._conversion
        legality = conversion.target.statement(type(op)).legality
        if legality is None:
            return self._mode is Mode.PARTIAL and not conversion.rules[type(op)]
        return conversion.local_conditions and legality(op) if callable(legality) else legality

    def _rewrite(self, op: Operation) -> bool:
        """Tries the op's rules, and converts what the first that applies has built."""
        reasons, prologue, neighbour = [], self._conversion.prologue, op.previous
        if self._depth > _DEEPEST_REWRITE:
            raise ConversionError(f"the rules for '{op.name}' go round in circles", op.location)
        for rule in self._conversion.rules[type(op)]:
            key, given = situation(op) if rule.repeatable else (None, [])
            if replay := self._replays.get(key):
                self._report(rule, op)
                replay.apply(op, given)
                return True
            self.move_before(op)
            if prologue is not None:
                prologue(op, self)
                prologue = None
            previous = op.previous
            try:
                outcome = rule.apply(op, self._with_converted_operands(op), self)
            except Refusal as refusal:
                discard_attempt(previous, op)
                reasons.append(str(refusal))
                self._report(rule, op, reasons[-1])
                continue
            self._report(rule, op)
            values = None if outcome is None else self._replace_results(rule, op, outcome)
            built = ops_between(previous, op)
            needs_no_prologue = previous is neighbour
            if key and values and needs_no_prologue and self._can_replay(op, built, values):
                self._replays[key] = Replay(given, built)
            if values is None:
                built.append(op)
            else:
                op.erase()
            self._depth += 1
            self._convert_all(built)
            self._depth -= 1
            return True
        if op.is_terminator and op.parent_op in self._failures:
            return False  # only its parent is reported
        if self._mode is Mode.FULL or self._conversion.target.is_legal(op) is False:
            self._failures[op] = reasons
        return False

    def _report(self, rule: Rule, op: Operation, refusal: str | None = None) -> None:
        if self._listener is not None:
            self._listener(Attempt(rule.name, op.name, op.location, refusal))

    def _can_replay(self, op: Operation, built: list[Operation], values: Sequence[Value]) -> bool:
        """Whether what a rule built may be copied for later ops.

        It must be fully converted, and no type may change, so that no casts are needed.
        """
        return (
            bool(built)
            and built[-1].results == values
            and built[-1].result_types == op.result_types
            and self.types.is_legal(op.operand_types)
            and all(map(self._is_finished, built))
            and all(self._is_repeatable(x) for region in op.stored_regions for x in region.skim())
        )

    def _is_repeatable(self, op: Operation) -> bool:
        """Whether a nested op's rule is repeatable: a replay also copies what that rule built."""
        rules = self._conversion.rules[type(op)]
        return op.is_terminator or not rules or rules[0].repeatable

    def _is_finished(self, op: Operation) -> bool:
        is_legal = self._conversion.target.statement(type(op)).legality is True
        return (
            is_legal and op not in self._casts and all(map(self._stays_shared, op.stored_regions))
        )

    def _with_converted_operands(self, op: Operation) -> Operation:
        convert = self.types.convert
        for value in op.operands:
            if convert(value.type) != (value.type,):
                return view_of(op, [self.converted(old) for old in op.operands])
        return op

    def _replace_results(self, rule: Rule, op: Operation, outcome: Outcome) -> Sequence[Value]:
        """Checks what a rule gave, and hands it to the op's users, cast to the original types."""
        if isinstance(outcome, Value) and [outcome.type] == op.result_types:
            op.results[0].replace_with(outcome)
            return [outcome]
        self.move_before(op)
        signature = self.types.convert_signature(op.result_types)
        values = rule.results_from(outcome, op, len(signature.converted))
        groups = signature.regroup(values)
        for result, group, wanted in zip(op.results, groups, signature.groups, strict=True):
            group = self._adapted(group, wanted)
            given = [value.type for value in group]
            if tuple(given) != wanted != self.types.convert_signature(given).converted:
                types = f"({spell_types(given)}), but needs ({spell_types(wanted)})"
                raise rule.error(op, f"gave a result of type {types}")
            if result.uses:
                result.replace_with(self.unconverted(group, result.type))
        return values

    def _settle_casts(self) -> None:
        """Removes needless casts, and materializes the rest where a hook applies."""
        cancel_round_trips([cast for cast, hooks in self._casts.items() if hooks and cast.parent])
        for cast in reversed(self._casts):
            if cast.is_dead:
                cast.erase()
        for cast, hooks in self._casts.items():
            if cast.parent is not None:
                self._materialize(cast, hooks)

    def _materialize(self, cast: Operation, hooks: Sequence[Materialization]) -> None:
        self.move_before(cast)
        for hook in hooks:
            if (outcome := hook(self, [*cast.operands], cast.result_types)) is not None:
                rule = Rule(UnrealizedCast, hook, 1)
                values = rule.results_from(outcome, cast, len(cast.results))
                if (given := [value.type for value in values]) != cast.result_types:
                    types = f"({spell_types(given)}), but needs ({spell_types(cast.result_types)})"
                    raise rule.error(cast, f"gave results of type {types}")
                cast.replace_with(values)
                return
