"""Judges our results against JAX's. A difference goes to the referee before it counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from attrs import field, frozen

from conversion.dialects.builtin import Module
from conversion.engines.outside import target_for
from conversion.engines.program import Program, check_engine
from conversion.evaluator.scalars import flushed, flushing_subnormals
from conversion.ir import Error, Value
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.checking import compare, progress
from hlo_frontend.checking.compare import Tolerance, agree_roughly, differs
from hlo_frontend.checking.factorizations import law_of, satisfies
from hlo_frontend.checking.fragments import Fragment, arguments_of
from hlo_frontend.checking.functions import Reference
from hlo_frontend.checking.interpreter import interpret
from hlo_frontend.checking.oracle import OracleError, run_on_xla, run_on_xla_here
from hlo_frontend.checking.referee import Oracle, Referee, Ruling
from hlo_frontend.checking.report import Report
from hlo_frontend.checking.static_shapes import with_static_shapes
from hlo_frontend.checking.widening import widen
from hlo_frontend.dialect.control import While
from hlo_frontend.dialect.movement import Constant
from hlo_frontend.dialect.random import Rng
from hlo_frontend.importers.callbacks import Callback
from hlo_frontend.jaxlib_release import jaxlib_release
from hlo_frontend.pipeline import lower
from hlo_frontend.sharded.survey import grid_of
from hlo_frontend.source import entry_of


@frozen
class Settings:
    engine: str = "native"
    target: str = "linalg-ext"
    tolerance: Tolerance = field(factory=Tolerance)
    xla_version: str = field(factory=jaxlib_release)  # that of the oracle
    callbacks: Mapping[str, Callback] = field(factory=dict)

    def __attrs_post_init__(self) -> None:
        check_engine(self.engine)
        if self.target not in ("linalg-ext", self.lowered_target):
            raise Error(f"the {self.engine} engine takes the target {self.lowered_target}")

    @property
    def lowered_target(self) -> str:
        return target_for(self.engine, self.target)

    def lower(self, module: Module, **form: Any) -> Module:
        target = self.lowered_target
        return lower(module, target=target, xla_version=self.xla_version, **form).module

    def program(self, lowered: Module, engine: str | None = None) -> Program:
        return Program(lowered, entry_of(lowered), engine or self.engine, routines=self.callbacks)

    def compile(self, module: Module) -> Program:
        return self.program(self.lower(module))


class _Finding(NamedTuple):
    text: str
    is_mismatch: bool = False


def _gives(results: Sequence[Array] | None, i: int, values: Array, where: Array) -> bool:
    """Whether a reference ran, and its result `i` has these values at the chosen elements."""
    if not results or results[i].shape != values.shape:
        return False
    return not differs(values, results[i], Tolerance())[where].any()


class Trial:
    """One HLO module on one set of inputs. By default XLA runs the module for the reference."""

    def __init__(
        self,
        module: Module,
        inputs: Sequence[Array],
        settings: Settings,
        reference: Reference | None = None,
    ) -> None:
        self.module, self.inputs, self.settings = module, inputs, settings
        self._reference = reference
        self._referee = Referee(module, inputs, self._on_xla)

    @cached_property
    def theirs(self) -> list[Array]:
        progress.report("running JAX")
        return self._reference(False) if self._reference else self._on_xla(self.module, self.inputs)

    @cached_property
    def whole(self) -> Fragment:
        return Fragment.whole(self.module)

    def _on_xla(self, module: Module, inputs: Sequence[Array]) -> list[Array]:
        run: Oracle = run_on_xla
        if self._reference is not None or self.settings.callbacks:
            run = partial(run_on_xla_here, callbacks=self.settings.callbacks)
        try:
            return run(module, inputs)
        except OracleError:
            if not any(op.name.startswith("shape.") for op in module.skim()):
                raise
        return run(with_static_shapes(module, inputs), inputs)

    @cached_property
    def _is_merged(self) -> bool:
        """For several devices, our own pass makes `whole`, so that cannot vouch for the pass."""
        return grid_of(self.module).size > 1

    def report(self, ours: Sequence[Array] | None = None, paths: Sequence[str] = ()) -> Report:
        ours = self.settings.compile(self.module)(*self.inputs) if ours is None else ours
        count = len(self.theirs)
        if len(ours) != count:
            return Report(count, (f"there are {len(ours)} results, but JAX has {count}",))
        found = list(filter(None, map(self._finding, range(count), ours, paths or [""] * count)))
        differences = tuple(x.text for x in found if x.is_mismatch)
        notes = tuple(x.text for x in found if not x.is_mismatch)
        if differences and self._differs_only_in_factorizations(ours):
            note = "a factorization has more than one right answer; ours satisfies its equations"
            return Report(count, (), (*notes, note))
        return Report(count, differences, notes)

    def _finding(self, i: int, ours: Array, path: str) -> _Finding | None:
        theirs, tolerance = self.theirs[i], self.settings.tolerance
        if problem := compare.type_difference(ours, theirs):
            return _Finding(f"result {i} {problem}{path}", is_mismatch=True)
        disputed = differs(ours, theirs, tolerance)
        if not disputed.any():
            return None
        if self._is_random(i):
            return _Finding(f"result {i} comes from stablehlo.rng, so is not compared by value")
        ruling = Ruling(disputed, "")
        if tolerance.is_default:
            ruling = self._referee.ruling(i, ours, theirs, disputed)
        is_wrong = bool(ruling.wrong.any())
        passed = _Finding(f"the referee passes result {i}{path}: {ruling.errors}")
        if not is_wrong and not ruling.xla_differs:
            return passed
        wrong = ruling.wrong if is_wrong else disputed
        text = f"result {i} {compare.describe(ours, theirs, wrong)}{path}"
        may_flush = not (is_wrong and ruling.jax_is_right) or self._is_given_subnormals
        if may_flush and self._comes_from_subnormals(i, ours, wrong):
            return _Finding(f"XLA flushes subnormal numbers to zero, and so {text}")
        if not is_wrong:
            if _gives(self._interpreted, i, theirs, wrong):  # XLA is right, and we round less
                return passed
            return _Finding(f"XLA differs from the referee, and so {text}; {ruling.errors}")
        if tolerance.is_default and (name := self._reference_that_agrees(i, ours, wrong)):
            return _Finding(f"XLA differs from {name}, which gives our values, and so {text}")
        return _Finding("; ".join(filter(None, (text, ruling.errors))), is_mismatch=True)

    def _is_random(self, i: int) -> bool:
        """The numbers that `stablehlo.rng` draws are not specified."""
        if not self._draws:
            return False
        sources = self.whole.giving([self.whole.results[i]]).module()
        return any(isinstance(op, Rng) for op in sources.skim())

    @cached_property
    def _draws(self) -> bool:
        return any(isinstance(op, Rng) for op in self.module.skim())

    # Second references

    def _reference_that_agrees(self, i: int, ours: Array, wrong: Array) -> str | None:
        """The interpreter may share a fault of ours, such as a long sum in bf16.

        So it counts only if its own run in f64 is also nearer to our values than to JAX's.
        """
        if _gives(self._interpreted, i, ours, wrong) and (wide := self._interpreted_in_f64):
            to_ours, to_theirs = (compare.distance(x, wide[i]) for x in (ours, self.theirs[i]))
            if (to_ours < to_theirs)[wrong].all():
                return "StableHLO's interpreter"
        return "eager JAX" if _gives(self._eager, i, ours, wrong) else None

    @cached_property
    def _interpreted(self) -> list[Array] | None:
        return None if self._is_merged else interpret(self.whole, self.inputs)

    @cached_property
    def _interpreted_in_f64(self) -> list[Array] | None:
        if not widen(wide := self.whole.home.clone()):
            return self._interpreted
        return interpret(Fragment.whole(wide), self.inputs)

    @cached_property
    def _eager(self) -> list[Array] | None:
        """None where there is a loop, since eager JAX would run that in Python."""
        if self._reference and not any(isinstance(op, While) for op in self.module.skim()):
            progress.report("running JAX op by op")
            with suppress(OracleError):
                return self._reference(True)
        return None

    # Subnormals

    @cached_property
    def _is_given_subnormals(self) -> bool:
        """XLA flushes those of arguments and constants for the referee too."""
        dense = (op.value for op in self.module.skim() if isinstance(op, Constant))
        constants = (np.frombuffer(x.data, dtype_of(x.type.element)) for x in dense)
        floats = (x for x in (*self.inputs, *constants) if compare.is_inexact(x.dtype))
        return any(flushed(x).tobytes() != x.tobytes() for x in floats)

    def _comes_from_subnormals(self, i: int, ours: Array, wrong: Array) -> bool:
        """The reference engine must give our elements as it is, and JAX's when it flushes too.

        Each of them must change with the flushing, so that one subnormal excuses no other element.
        """
        wrong = wrong & ~compare.underflows_in_xla(ours, self.theirs[i])
        if not wrong.any():
            return True
        if self._with_and_without_subnormals is None:
            return False
        keeping, flushing = (results[i] for results in self._with_and_without_subnormals)
        flushing, theirs = flushed(flushing), flushed(self.theirs[i])
        return (
            keeping.shape == flushing.shape == ours.shape
            and bool(compare.distance(keeping, flushing)[wrong].all())
            and agree_roughly(keeping[wrong], ours[wrong])
            and agree_roughly(flushing[wrong], theirs[wrong])
        )

    @cached_property
    def _with_and_without_subnormals(self) -> list[Sequence[Array]] | None:
        progress.report("looking for subnormal numbers")
        with suppress(Error):
            program = Settings("numpy", callbacks=self.settings.callbacks).compile(self.module)
            keeping = program(*self.inputs)
            with flushing_subnormals():
                return [keeping, program(*map(flushed, self.inputs))]
        return None

    # Factorizations

    def _differs_only_in_factorizations(self, ours: Sequence[Array]) -> bool:
        """Ours must keep their laws, and JAX must give our results when it goes on from ours."""
        whole = self.whole
        laws = {op: law for op in whole.ops if (law := law_of(op))}
        if not laws or self._is_merged:
            return False
        known = arguments_of(whole, self.inputs)
        matrices = [op.operands[0] for op in laws]
        seen = whole.giving([*matrices, *(x for op in laws for x in op.results)])
        try:
            found = self.settings.compile(seen.module())(*seen.inputs(known))
            values: dict[Value, Array] = dict(zip(seen.results, found, strict=True))
            known |= {x: values[x] for op in laws for x in op.results}
            others = [op for op in whole.ops if op not in laws]
            rest = Fragment(whole.home, others, [*whole.results, *matrices])
            trial = Trial(rest.module(), rest.inputs(known), self.settings)
            return trial.report([*ours, *found[: len(matrices)]]).ok and all(
                satisfies(law, values[op.operands[0]], [values[x] for x in op.results])
                for op, law in laws.items()
            )
        except Error:
            return False
