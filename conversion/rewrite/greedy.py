"""The greedy driver: applies rules and folds until none applies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from conversion.emit import Builder
from conversion.ir import Error, Operation, Value
from conversion.ir.redundancy import erase_unused
from conversion.rewrite.absorption import credit_absorbed
from conversion.rewrite.rules import Refusal, RuleSet, discard_attempt, ops_between
from conversion.rewrite.tracing import LISTENER, Attempt

_REWRITES_PER_OP = 100


def apply_greedily(
    root: Operation,
    rules: RuleSet,
    *,
    top_down: bool = True,
    fold: bool = True,
    skim: bool = False,
) -> bool:
    """Rewrites the ops under `root`, and says whether any changed. A rule is `rule(op, builder)`.

    Dead ops that the driver meets are erased. Without `fold` it meets only ops that have rules.
    `skim` promises that no rule has work in a shared body, so that it need not be copied.
    """
    driver = _Driver(rules, fold, skim)
    ops = driver.ops_under(root)[1:]
    return driver.run(ops, top_down, len(ops))


def apply_to(ops: Iterable[Operation], rules: RuleSet, op_count: int) -> None:
    """Like `apply_greedily` without folding, but it starts from just these ops, one at a time.

    `op_count` is that of the whole program, through which one rewrite may spread.
    """
    driver = _Driver(rules, fold=False, skim=True)
    for op in ops:
        driver.run([op], top_down=True, op_count=op_count)


def apply_once(op: Operation, rules: RuleSet, builder: Builder | None = None) -> Sequence[Value]:
    """Applies the first rule that takes the op, and gives what stands for its results.

    Raises Refusal, with the rules' reasons, if none does.
    """
    builder, previous, reasons = builder or Builder(), op.previous, []
    for rule in rules[type(op)]:
        builder.move_before(op)
        try:
            outcome = rule.apply(op, builder)
        except Refusal as refusal:
            discard_attempt(previous, op)
            reasons.append(str(refusal))
            continue
        if outcome is None:
            return op.results
        values = rule.results_from(outcome, op, len(op.results))
        op.replace_with(values)
        return values
    raise Refusal("; ".join(reasons) or f"no rule takes '{op.name}'")


class _Driver:
    def __init__(self, rules: RuleSet, fold: bool, skim: bool) -> None:
        self._rules, self._fold, self._skim = rules, fold, skim
        self._listener = LISTENER.get()
        self._builder = Builder()
        self._pending: dict[Operation, None] = {}  # a stack without repeats

    def ops_under(self, root: Operation) -> list[Operation]:
        """Like `walk`, but it does not enter or copy shared bodies if no rule applies in them."""
        if self._skim or self._fold:
            return root.skim() if self._skim else root.walk()
        ops = root.skim()
        bodies = {region for op in ops for region in op.stored_regions if region.shared}
        has_rules = any(self._rules[type(op)] for body in bodies for op in body.skim())
        return root.walk() if has_rules else ops

    def run(self, ops: list[Operation], top_down: bool, op_count: int) -> bool:
        if self._fold or any(self._rules[kind] for kind in set(map(type, ops))):
            self._push(reversed(ops) if top_down else ops)
        rewrites, limit = 0, _REWRITES_PER_OP * op_count
        while self._pending:
            op, _ = self._pending.popitem()
            if op.parent is not None and self._visit(op):
                rewrites += 1
                if rewrites > limit:
                    raise Error(f"the rules for '{op.name}' undo one another", op.location)
        return rewrites > 0

    def _push(self, ops: Iterable[Operation | None]) -> None:
        for op in ops:
            if op is not None and (self._fold or self._rules[type(op)]):
                self._pending[op] = None

    def _visit(self, op: Operation) -> bool:
        if op.is_dead:
            erase_unused(op)
            return True
        builder, previous = self._builder, op.previous
        builder.move_before(op)
        if self._fold and (folded := op.fold()) is not None:
            self._report(op, "fold", None)
            self._replace(
                op, [folded if isinstance(folded, Value) else builder.materialize(folded)]
            )
            return True
        operands = op.operands[:]
        for rule in self._rules[type(op)]:
            try:
                outcome = rule.apply(op, builder)
            except Refusal as refusal:
                discard_attempt(previous, op)
                self._report(op, rule.name, str(refusal))
                continue
            self._report(op, rule.name, None)
            built = [inner for new in ops_between(previous, op) for inner in self.ops_under(new)]
            if outcome is None:
                credit_absorbed(operands, [*built, op], [op])
                self._push([*(user for result in op.results for user in result.users), op])
            else:
                values = rule.results_from(outcome, op, len(op.results))
                if built:
                    producers = {value.producer for value in values}
                    credit_absorbed(operands, built, [new for new in built if new in producers])
                self._replace(op, values)
            self._push(reversed(built))
            return True
        return False

    def _report(self, op: Operation, rule: str, reason: str | None) -> None:
        if self._listener is not None:
            self._listener(Attempt(rule, op.name, op.location, reason))

    def _replace(self, op: Operation, values: Sequence[Value]) -> None:
        for result, value in zip(op.results, values, strict=True):
            if self._fold:
                self._push(user for user, _ in result.uses)
            result.replace_with(value)
        erase_unused(op)
