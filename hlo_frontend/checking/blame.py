"""Finds where a wrong result begins: in which stage, and at which HLO op."""

from bisect import bisect_left
from itertools import islice
from typing import NamedTuple

from conversion.dialects.builtin import Module
from conversion.engines.outside import OUTSIDE_ENGINES, text_for_engine
from conversion.ir import Error, Operation
from conversion.rewrite.passes import PassManager
from conversion.runtime.arrays import Array
from conversion.syntax.parser import parse_module
from hlo_frontend.checking.compare import agree, agree_roughly
from hlo_frontend.checking.fragments import Fragment, Known, arguments_of, runs_inside
from hlo_frontend.checking.oracle import OracleError, run_on_xla
from hlo_frontend.checking.report import Culprit
from hlo_frontend.checking.verdict import Settings, Trial
from hlo_frontend.dialect.calls import Composite
from hlo_frontend.lowering.to_linalg_ext import ext_legality
from hlo_frontend.pipeline import steps_for
from hlo_frontend.source import entry_of

_OPS_AT_ONCE, _SUSPECTS = 200, 8
_FIRST_RUNNABLE = "lower-quant-ops"


class Departure(NamedTuple):
    op: Operation
    values: Known  # what XLA computed up to there


def find_culprit(trial: Trial) -> Culprit:
    try:
        found = first_departure(
            trial.whole, arguments_of(trial.whole, trial.inputs), trial.settings
        )
    except OracleError:  # XLA need not take every piece of what it takes whole
        found = None
    if found is None:
        return Culprit(_first_stage(trial, None))
    op, alone = found.op, Fragment(trial.whole.home, [found.op], found.op.results)
    if departs(alone, found.values, trial.settings):  # then it is far quicker to follow
        trial = Trial(alone.module(), alone.inputs(found.values), trial.settings)
    name = op.composite_name if isinstance(op, Composite) else op.name
    return Culprit(_first_stage(trial, op), name, op.location)


def whose_fault(trial: Trial, lowered: Module) -> str | None:
    """For an outside engine: what our reference engine makes of the very text that it was given."""
    if trial.settings.engine not in OUTSIDE_ENGINES:
        return None
    engine, text = trial.settings.engine, text_for_engine(lowered, entry_of(lowered))
    try:
        results = trial.settings.program(parse_module(text), "numpy")(*trial.inputs)
        if trial.report(results).ok:
            return f"the {engine} engine is at fault: our reference engine gets its IR right"
    except Error as error:
        return f"our reference engine cannot run the IR: {error.diagnostics[0].message}"
    return (
        f"the lowering is at fault: our reference engine also gets the {engine} engine's IR wrong"
    )


def _first_stage(trial: Trial, op: Operation | None) -> str:
    """XLA judges the first pass, and the reference engine each one that leaves no HLO."""
    module, is_runnable = trial.module.clone(), False
    steps = steps_for(trial.settings.lowered_target, xla_version=trial.settings.xla_version)
    for i, step in enumerate(steps):
        PassManager([step]).run(module)
        is_runnable |= step.name == _FIRST_RUNNABLE
        try:
            if is_runnable:
                results = list(trial.settings.program(module, "numpy")(*trial.inputs))
            elif i == 0:
                results = run_on_xla(module, trial.inputs)
            else:
                continue
            if trial.report(results).ok:
                continue
        except OracleError:
            continue
        except Error:
            pass
        if step.name != _FIRST_RUNNABLE:
            return f"the pass {step.name}"
        is_extended = op is not None and ext_legality.is_legal(op) is False
        return f"the pass hlo-to-linalg{'-ext' * is_extended}"
    return f"the {trial.settings.engine} engine, against the reference engine"


def departs(fragment: Fragment, known: Known, settings: Settings) -> bool:
    if not all(x in known for x in fragment.arguments):
        return False
    return not Trial(fragment.module(), fragment.inputs(known), settings).report().ok


def first_departure(fragment: Fragment, known: Known, settings: Settings) -> Departure | None:
    """The first op that is wrong by itself, on XLA's operands; else the first in its company."""
    theirs = dict(known)
    for start in range(0, len(fragment.ops), _OPS_AT_ONCE):
        traced = fragment._replace(ops=fragment.ops[start : start + _OPS_AT_ONCE]).traced()
        if not all(x in theirs for x in traced.arguments):
            break
        ours = settings.compile(traced.module())(*traced.inputs(theirs))
        theirs = traced.values_on_xla(theirs)
        suspects = dict.fromkeys(
            value.producer
            for value, result in zip(traced.results, ours, strict=True)
            if value.producer and not _agree(result, theirs[value], settings)
        )
        for op in islice(suspects, _SUSPECTS):
            if departs(Fragment(fragment.home, [op], op.results), theirs, settings):
                for inner, seen in runs_inside(fragment.home, op, theirs):
                    if departs(inner, seen, settings):
                        return first_departure(inner, seen, settings) or Departure(op, theirs)
                return Departure(op, theirs)
    last = _first_in_company(fragment, known, settings)
    return None if last is None else Departure(last, theirs)


def _agree(ours: Array, theirs: Array, settings: Settings) -> bool:
    tolerance = settings.tolerance
    return agree_roughly(ours, theirs) if tolerance.is_default else agree(ours, theirs, tolerance)


def _first_in_company(fragment: Fragment, known: Known, settings: Settings) -> Operation | None:
    """Giving every value keeps ops from fusing, so this tries ever shorter beginnings instead."""
    ops = fragment.ops

    def is_wrong(last: int) -> bool:
        return departs(fragment.part(ops[: last + 1]), known, settings)

    first = bisect_left(range(len(ops)), True, key=is_wrong)
    return ops[first] if first < len(ops) else None
