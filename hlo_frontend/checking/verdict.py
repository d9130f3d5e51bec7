"""Judges our results against JAX's. A difference gets second opinions before it counts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np
from attrs import field, frozen

from conversion.dialects.builtin import Module
from conversion.engines.program import Program
from conversion.evaluator.scalars import flushed, flushing_subnormals
from conversion.ir import Error, Value
from conversion.runtime.arrays import Array, dtype_of
from hlo_frontend.checking import compare
from hlo_frontend.checking.compare import RTOL, Tolerance, disagreement, is_inexact
from hlo_frontend.checking.factorizations import law_of, satisfies
from hlo_frontend.checking.fragments import Fragment, arguments_of
from hlo_frontend.checking.oracle import run_on_xla
from hlo_frontend.checking.report import Report
from hlo_frontend.jaxlib_release import jaxlib_release
from hlo_frontend.pipeline import lower
from hlo_frontend.source import entry_of
from typeconv import ComplexType, FloatType

Reference = Callable[[Sequence[Array]], list[Array]]

_NEIGHBOURS = 4


@frozen
class Settings:
    engine: str = "native"
    target: str = "linalg-ext"
    tolerance: Tolerance = field(factory=Tolerance)
    xla_version: str = field(factory=jaxlib_release)  # that of the oracle

    def lower(self, module: Module, **form: Any) -> Module:
        return lower(module, target=self.target, xla_version=self.xla_version, **form).module

    def compile(self, module: Module) -> Program:
        lowered = self.lower(module)
        return Program(lowered, entry_of(lowered), self.engine)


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
        self._reference = reference or (lambda inputs: run_on_xla(module, inputs))

    @cached_property
    def theirs(self) -> list[Array]:
        return self._reference(self.inputs)

    @cached_property
    def whole(self) -> Fragment:
        return Fragment.whole(self.module)

    def report(self, ours: Sequence[Array] | None = None, paths: Sequence[str] = ()) -> Report:
        ours = self.settings.compile(self.module)(*self.inputs) if ours is None else ours
        count = len(self.theirs)
        if len(ours) != count:
            return Report(count, (f"there are {len(ours)} results, but JAX has {count}",))
        differences, notes, paths = [], [], paths or [""] * count
        for i, (mine, theirs) in enumerate(zip(ours, self.theirs, strict=True)):
            if problem := compare.type_difference(mine, theirs):
                differences.append(f"result {i} {problem}{paths[i]}")
                continue
            allowed = self._allowed(i, mine)
            errors = disagreement(mine, theirs, allowed)
            if not errors.any():
                continue
            text = f"result {i} {compare.describe(mine, theirs, errors)}{paths[i]}"
            if self._comes_from_subnormals(i, mine, errors, allowed):
                notes.append(f"XLA flushes subnormal numbers to zero, and so {text}")
            else:
                differences.append(text)
        if differences and self._differs_only_in_factorizations(ours):
            note = "a factorization has more than one right answer; ours satisfies its equations"
            return Report(count, (), (*notes, note))
        return Report(count, tuple(differences), tuple(notes))

    # Rounding

    def _allowed(self, i: int, ours: Array) -> Array | float:
        """The dearer allowances are worked out only if the cheaper ones do not suffice."""
        tolerance, theirs = self.settings.tolerance, self.theirs[i]
        if not is_inexact(theirs.dtype):
            return 0
        allowed = tolerance.allowed(theirs)
        if not tolerance.is_default or not disagreement(ours, theirs, allowed).any():
            return allowed
        precision = self._precision(i)
        allowed = tolerance.allowed(theirs, precision)
        if not disagreement(ours, theirs, allowed).any():
            return allowed
        if not any(is_inexact(x.dtype) for x in self.inputs):
            return allowed + compare.allowance_without_neighbours(theirs, precision)
        neighbours = [results[i] for results in self._neighbours]
        return allowed + compare.allowance_for_noise(theirs, neighbours, precision)

    def _precision(self, i: int) -> str:
        """The coarsest float type, of 16 bits or more, in which a result is computed."""
        own = compare.precision_of(self.theirs[i])
        names = {own}
        for op in self.whole.giving([self.whole.results[i]]).ops:
            for type in (type.element for inner in op.walk() for type in inner.result_types):
                part = type.part if isinstance(type, ComplexType) else type
                if isinstance(part, FloatType) and part.width >= 16:
                    names.add(dtype_of(part).name)
        return max(names, key=RTOL.__getitem__) if own in RTOL else own

    @cached_property
    def _neighbours(self) -> list[list[Array]]:
        """JAX's results when each float input moves by about one unit in its last place."""
        rng = np.random.default_rng(0)

        def nudged(x: Array) -> Array:
            if not is_inexact(x.dtype):
                return x
            steps = rng.choice([-1, 1], x.shape) * float(ml_dtypes.finfo(x.dtype).eps)
            with np.errstate(all="ignore"):
                return np.asarray(compare.widest(x) * (1 + steps)).astype(x.dtype)

        return [self._reference(list(map(nudged, self.inputs))) for _ in range(_NEIGHBOURS)]

    # Subnormals

    def _comes_from_subnormals(
        self, i: int, ours: Array, errors: Array, allowed: Array | float
    ) -> bool:
        """The reference engine must give our elements as it is, and JAX's when it flushes too."""
        keeping, flushing = (results[i] for results in self._with_and_without_subnormals)
        pairs = (keeping, ours), (flushed(flushing), flushed(self.theirs[i]))
        return keeping.tobytes() != flushing.tobytes() and not any(
            disagreement(x, y, allowed)[errors > 0].any() for x, y in pairs
        )

    @cached_property
    def _with_and_without_subnormals(self) -> list[Sequence[Array]]:
        program = Settings("numpy").compile(self.module)
        keeping = program(*self.inputs)
        with flushing_subnormals():
            return [keeping, program(*map(flushed, self.inputs))]

    # Factorizations

    def _differs_only_in_factorizations(self, ours: Sequence[Array]) -> bool:
        """Ours must keep their laws, and JAX must give our results when it goes on from ours."""
        whole = self.whole
        laws = {op: law for op in whole.ops if (law := law_of(op))}
        if not laws:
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
