"""The dialect-conversion driver. It makes one pass, and never rolls back.

The IR is valid at every step: where a converted value meets an op that is not yet converted, or
the other way round, an `unrealized_conversion_cast` stands between them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto

from conversion.dialects.builtin import UnrealizedCast
from conversion.emit import Builder
from conversion.ir import ConversionError, Diagnostic, Operation, Region, Value
from conversion.ir.sharing import share_if_possible
from conversion.ir.unregistered import UnregisteredOp
from conversion.rewrite.replay import Replay, situation
from conversion.rewrite.rules import Refusal, RuleSet, discard_attempt, ops_between
from conversion.rewrite.tracing import LISTENER, Attempt
from typeconv import Type, TypeConverter

Ops = str | type[Operation]
"""A dialect by its name, or an op class with its subclasses."""

Legality = bool | Callable[[Operation], bool]

Adapter = Callable[[Builder, Value, Type], Value | None]
"""Builds real ops that give a value another type, or returns None to leave that to a cast."""

_DEEPEST_REWRITE = 100


class Mode(Enum):
    PARTIAL = auto()  # illegal ops must go; ops that the target does not mention may stay
    FULL = auto()  # only legal ops may stay


class Target:
    """Which ops may stay. A later statement overrides an earlier one."""

    def __init__(self) -> None:
        self._statements: list[tuple[Ops, Legality]] = [(UnrealizedCast, True)]
        self._by_class: dict[type[Operation], Legality | None] = {}

    def legal(self, *ops: Ops, when: Callable[[Operation], bool] | None = None) -> Target:
        self._statements += ((selected, when or True) for selected in ops)
        self._by_class.clear()
        return self

    def illegal(self, *ops: Ops) -> Target:
        self._statements += ((selected, False) for selected in ops)
        self._by_class.clear()
        return self

    def is_legal(self, op: Operation) -> bool | None:
        """None if the target does not mention the op."""
        kind = type(op)
        legality = self._by_class[kind] if kind in self._by_class else self._legality(kind)
        return legality(op) if callable(legality) else legality

    def is_illegal(self, kind: type[Operation]) -> bool:
        """Whether no op of this class may stay."""
        return self._legality(kind) is False

    def _legality(self, kind: type[Operation]) -> Legality | None:
        if kind not in self._by_class:
            dialect = kind.name.partition(".")[0]
            matching = (
                legality
                for ops, legality in reversed(self._statements)
                if (ops == dialect if isinstance(ops, str) else issubclass(kind, ops))
            )
            self._by_class[kind] = next(matching, None)
        return self._by_class[kind]


class Conversion:
    """A target, the rules that reach it, and how types change on the way.

    A rule is `rule(op, new, rewriter)`. `new` reads like `op`, but its operands are converted;
    the types in `op` are still the original ones, and so tell the signedness.
    """

    def __init__(
        self,
        target: Target,
        rules: RuleSet,
        types: TypeConverter | None = None,
        adapter: Adapter | None = None,
    ) -> None:
        self.target, self.rules, self.adapter = target, rules, adapter
        self.types = types or TypeConverter()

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
        self._casts: dict[Operation, None] = {}
        self._shared: dict[Region, Region] = {}
        self._replays: dict[Hashable, Replay] = {}
        self._depth = 0
        self._listener = LISTENER.get()

    # For rules

    def converted(self, value: Value, types: Sequence[Type] | None = None) -> Sequence[Value]:
        """What a value stands for after conversion: the target materialization."""
        wanted = self.types.convert(value.type) if types is None else tuple(types)
        if wanted == (value.type,):
            return (value,)
        cast = value.producer
        is_whole_cast = isinstance(cast, UnrealizedCast) and len(cast.results) == 1
        if cast and is_whole_cast and tuple(cast.operand_types) == wanted:
            return cast.operands
        return self._cast([value], wanted) if wanted else ()

    def unconverted(self, values: Sequence[Value], type: Type) -> Value:
        """A value of the original type, for ops that are yet to be converted."""
        wanted, adapter = self.types.convert(type), self._conversion.adapter
        if adapter and len(values) == len(wanted) == 1 and values[0].type is not wanted[0]:
            values = [adapter(self, values[0], wanted[0]) or values[0]]
        if len(values) == 1 and values[0].type is type:
            return values[0]
        return self._cast(values, [type])[0]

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

    def _cast(self, values: Iterable[Value], types: Iterable[Type]) -> list[Value]:
        cast = self.create(UnrealizedCast, values, types)
        self._casts[cast] = None
        return cast.results

    # The driver

    def run(self, root: Operation) -> dict[Operation, list[str]]:
        self._convert_regions(root)
        for cast in reversed(self._casts):
            if cast.is_dead:
                cast.erase()
        return {op: reasons for op, reasons in self._failures.items() if op.parent is not None}

    def _convert_all(self, ops: Iterable[Operation]) -> None:
        is_legal = self._conversion.target.is_legal
        for op in ops:
            if op.parent is None or op in self._failures:
                continue
            legal = is_legal(op) or op in self._casts
            if (legal or not self._rewrite(op)) and op.regions:
                self._convert_regions(op)

    def _convert_regions(self, op: Operation) -> None:
        for region in op.regions:
            if not region.shared:
                self._convert_all(list(region))
            elif self._shared.get(region) is not region:
                op.set_regions(
                    self._convert_shared(r, op) if r is region else r for r in op.regions
                )

    def _convert_shared(self, region: Region, owner: Operation) -> Region:
        if region not in self._shared:
            target = self._conversion.target
            if all(target.is_legal(op) or self._may_stay(op) for op in region.walk()):
                self._shared[region] = region
                return region
            private, failure_count = region.clone(location=owner.location), len(self._failures)
            private.parent = owner
            self._convert_all(list(private))
            if (
                len(self._failures) > failure_count
                or not (new := share_if_possible(private)).shared
            ):
                return private
            self._shared[region] = new
        return self._shared[region]

    def _may_stay(self, op: Operation) -> bool:
        unmentioned = self._conversion.target.is_legal(op) is None
        return unmentioned and self._mode is Mode.PARTIAL and not self._conversion.rules[type(op)]

    def _rewrite(self, op: Operation) -> bool:
        """Tries the op's rules, and converts what the first that applies has built."""
        reasons = []
        if self._depth > _DEEPEST_REWRITE:
            raise ConversionError(f"the rules for '{op.name}' go round in circles", op.location)
        for rule in self._conversion.rules[type(op)]:
            key = situation(op) if rule.repeatable else None
            if replay := self._replays.get(key):
                replay.apply(op)
                return True
            self.move_before(op)
            previous = op.previous
            try:
                outcome = rule.apply(op, self._with_converted_operands(op), self)
            except Refusal as refusal:
                discard_attempt(previous, op)
                reasons.append(str(refusal))
                if self._listener is not None:
                    self._listener(Attempt(rule.name, op.name, op.location, reasons[-1]))
                continue
            if self._listener is not None:
                self._listener(Attempt(rule.name, op.name, op.location))
            self.move_before(op)
            values = [outcome] if isinstance(outcome, Value) else outcome
            if values is not None:
                self._replace_results(op, values)
            built = ops_between(previous, op)
            if key and values and self._can_replay(op, built, values):
                self._replays[key] = Replay(op.operands, built)
            if values is None:
                built.append(op)
            else:
                op.erase()
            self._depth += 1
            self._convert_all(built)
            self._depth -= 1
            return True
        if op.is_terminator and op.parent_op in self._failures:
            return False  # it would have gone with its op
        if self._mode is Mode.FULL or self._conversion.target.is_legal(op) is False:
            self._failures[op] = reasons
        return False

    def _can_replay(self, op: Operation, built: list[Operation], values: Sequence[Value]) -> bool:
        """Only finished ops are copied, and only where no types change, so no casts are due."""
        return (
            bool(built)
            and built[-1].results == values
            and built[-1].result_types == op.result_types
            and self.types.is_legal(op.operand_types)
            and all(region.shared for region in op.regions)
            and all(self._is_finished(new) for new in built)
        )

    def _is_finished(self, op: Operation) -> bool:
        are_done = all(self._shared.get(region) is region for region in op.regions)
        return are_done and bool(self._conversion.target.is_legal(op)) and op not in self._casts

    def _with_converted_operands(self, op: Operation) -> Operation:
        convert = self.types.convert
        for value in op.operands:
            if convert(value.type) != (value.type,):
                return op.reading([new for old in op.operands for new in self.converted(old)])
        return op

    def _replace_results(self, op: Operation, values: Sequence[Value]) -> None:
        """Users of the old results get the source materialization."""
        if len(values) == len(op.results) == 1 and values[0].type is op.results[0].type:
            op.results[0].replace_with(values[0])
            return
        signature = self.types.convert_signature(op.result_types)
        for result, group in zip(op.results, signature.regroup(values), strict=True):
            if result.uses:
                result.replace_with(self.unconverted(group, result.type))
