"""Runs one function of the catalogue in every way that JAX takes it."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any
from zlib import crc32

import attrs
import jax
import numpy as np

from conversion.dialects.builtin import Module
from conversion.engines.outside import target_for
from conversion.engines.program import Program
from conversion.engines.tools import EngineFailure, MissingTool
from conversion.ir import Error
from conversion.ir.redundancy import structure
from conversion.rewrite.signatures import original_signature
from conversion.runtime.arrays import Array
from hlo_frontend.checking.blame import whose_fault
from hlo_frontend.checking.check import trial_of
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.report import Report
from hlo_frontend.checking.variants import VARIANTS, symbolic
from hlo_frontend.checking.verdict import Settings, Trial
from hlo_frontend.checking.xla_device import xla_device
from hlo_frontend.conformance.arguments import SIZE, TYPED, Draw, argument, kind_of
from hlo_frontend.conformance.catalogue import catalogue
from hlo_frontend.conformance.results import Case, Plan, Result, Status
from hlo_frontend.conformance.saving import save_case
from hlo_frontend.importers.statics import Arguments
from hlo_frontend.importers.traced import trace
from hlo_frontend.source import ImportedModule, entry_of, resolve

Runs = Mapping[str, Sequence[Any]]
"""Several lists of arguments for one program, by the name of each case."""


def run_entry(name: str, plan: Plan) -> Result:
    entry = catalogue()[name]
    cases: list[Case] = []
    with warnings.catch_warnings(action="ignore"), jax.default_device(xla_device()):
        for number, call in enumerate(entry.calls[: 1 if plan.is_quick else None]):
            cases += _run_call(name, number, partial(call, entry.function), plan)
    if not plan.is_quick:
        jax.clear_caches()
    return Result(name, tuple(cases))


def _run_call(name: str, number: int, call: Callable[..., Any], plan: Plan) -> Iterator[Case]:
    """Runs one call on each dtype.

    Shapes and transformations are varied for the first dtype that JAX takes.
    """
    parameters, is_first = list(inspect.signature(call).parameters), True
    is_typed = any(kind_of(x) in (*TYPED, "dtype") for x in parameters)
    for dtype_name in plan.dtypes:
        if not is_typed and dtype_name not in ("float32", "float64"):
            continue  # only the width of the default types can matter
        dtype = jax.numpy.dtype(dtype_name)
        with jax.enable_x64(dtype_name in ("int64", "uint64", "float64", "complex128")):
            subject = _Subject(name, number, call, parameters, dtype, plan)
            cases = list(subject.plain())
            if cases and is_first and not plan.is_quick:
                cases += subject.varied()
        yield from cases
        is_first &= not cases
        if cases and plan.is_quick:
            return


class _Subject:
    """One call on one dtype."""

    def __init__(
        self,
        name: str,
        number: int,
        call: Callable[..., Any],
        parameters: list[str],
        dtype: np.dtype[Any],
        plan: Plan,
    ) -> None:
        self._name, self._number, self._plan, self._dtype = name, number, plan, dtype
        self._seed = plan.seed, crc32(name.encode())
        self._parameters = [x for x in parameters if x != "dtype"]
        static = {"dtype": dtype} if "dtype" in parameters else {}
        self._function = jax.jit(lambda *args: call(*args, **static))
        self._compiled: dict[Hashable, Program] = {}  # both routes mostly give one program

    def _arguments(self, **options: Any) -> list[Any]:
        draw = Draw(np.random.default_rng(self._seed), self._dtype, **options)
        return [argument(parameter, draw) for parameter in self._parameters]

    def plain(self) -> Iterator[Case]:
        """The cases on the usual shapes, through both `jax.export` and `jit(f).lower`.

        The second takes a few LAPACK calls that the first refuses.
        """
        usual, special = self._arguments(), self._arguments(is_special=True)
        for route in ("export", "lower"):
            runs = {route: usual, f"{route}, special values": special}
            try:
                program = self._function.lower(*usual) if route == "lower" else self._function
            except Exception:  # whatever JAX raises
                return
            for case in self._run(
                program, {route: usual} if self._plan.is_quick else runs, self._function
            ):
                yield case
                if self._plan.is_quick and case.engine == self._plan.engines[-1]:
                    return

    def varied(self) -> Iterator[Case]:
        usual = self._arguments()
        shapes = {"rank 0": self._arguments(is_scalar=True), "size 0": self._arguments(n=0)}
        for label, shaped in shapes.items():
            if list(map(np.shape, shaped)) != list(map(np.shape, usual)):
                yield from self._run(self._function, {label: shaped})
        variants = {x: VARIANTS[x] for x in ("vmap", "grad")} | {
            "symbolic": partial(symbolic, size=SIZE)
        }
        for label, variant in variants.items() if usual else ():
            try:
                source, args = variant(self._function, usual)
            except Exception:  # JAX does not take it
                continue
            runs = {label: args}
            if label == "symbolic":
                runs["symbolic, another size"] = self._arguments(n=SIZE + 3)
            yield from self._run(source, runs)

    def _run(
        self, program: Any, runs: Runs, reference: Callable[..., Any] | None = None
    ) -> Iterator[Case]:
        """Runs a program on each engine and list of arguments.

        It yields no case that JAX itself refuses.
        """
        try:
            traced = trace(program, next(iter(runs.values())))
            traced = attrs.evolve(traced, reference=reference or traced.reference)
        except Exception:  # whatever JAX raises
            return
        assert traced.reference is not None  # only a program with tokens has none
        runs = {label: args for label, args in runs.items() if _runs_on_jax(traced.reference, args)}
        source, lowered = cache(partial(resolve, traced)), dict[str, Module]()
        for engine, (label, args) in product(self._plan.engines, runs.items()):
            settings = Settings(engine, target_for(engine, self._plan.target))
            try:
                if settings.target not in lowered:
                    lowered[settings.target] = settings.lower(source().module)
                outcome = self._outcome(source(), lowered[settings.target], settings, label, args)
            except MissingTool:
                raise
            except Error as error:
                outcome = "crashed" if isinstance(error, EngineFailure) else "refused", str(error)
            except Exception as error:  # a fault of ours, which must not end the run
                outcome = "crashed", "".join(traceback.format_exception(error)[-2:]).strip()
            yield Case(self._dtype.name, label, engine, *outcome)

    def _outcome(
        self,
        source: ImportedModule,
        lowered: Module,
        settings: Settings,
        label: str,
        args: Sequence[Any],
    ) -> tuple[Status, str]:
        """The status and message of one case.

        The case is saved first, since the engine may refuse it.
        """
        given: Arguments = tuple(args), {}
        if self._plan.folder is not None and settings.engine == self._plan.engines[0]:
            trial = trial_of(source, self._compile(lowered, "numpy"), given, settings)
            name = f"{self._dtype.name} {self._number} {label}"
            save_case(Path(self._plan.folder), self._name, name, trial, lowered)
        compiled = self._compile(lowered, settings.engine)
        trial = trial_of(source, compiled, given, settings)
        report = _judged(trial, compiled(*trial.inputs))
        if report.ok:
            return "pass", "\n".join(report.notes)
        return "mismatch", "\n".join(
            filter(None, (*report.differences, whose_fault(trial, lowered)))
        )

    def _compile(self, module: Module, engine: str) -> Program:
        entry = entry_of(module)
        key = engine, original_signature(entry), structure(entry.body)
        if key not in self._compiled:
            self._compiled[key] = Program(module, entry, engine)
        return self._compiled[key]


def _runs_on_jax(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    try:
        jax.block_until_ready(function(*args))
    except Exception:  # whatever JAX raises
        return False
    return True


def _judged(trial: Trial, ours: Sequence[Array]) -> Report:
    """Compares our results with JAX's, and on a mismatch with XLA's for the export.

    What JAX exports for symbolic sizes may differ from what it runs for fixed ones.
    """
    report = trial.report(ours)
    if report.ok or all(type.is_static for type in entry_of(trial.module).type.inputs):
        return report
    with suppress(OracleError):
        if Trial(trial.module, trial.inputs, trial.settings).report(ours).ok:
            note = "XLA gives our results for the export, which differs from JAX's own run"
            return Report(report.result_count, (), (note,))
    return report
