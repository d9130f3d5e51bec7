"""Runs one program through us and through JAX."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import jax

from conversion.dialects.builtin import Module
from conversion.engines.program import Program, checked_argument
from conversion.runtime.arrays import Array
from hlo_frontend.arguments import fitting_arguments, is_abstract, shape_of
from hlo_frontend.checking import progress
from hlo_frontend.checking.blame import find_culprit, whose_fault
from hlo_frontend.checking.compare import Tolerance, is_all_nan
from hlo_frontend.checking.functions import reference_for
from hlo_frontend.checking.inputs import accepted_inputs, tamed
from hlo_frontend.checking.report import Report
from hlo_frontend.checking.verdict import Settings, Trial
from hlo_frontend.importers.statics import Arguments
from hlo_frontend.normalize import callbacks
from hlo_frontend.normalize.refinement.shapes import GivenShapes
from hlo_frontend.source import ImportedModule, entry_of, resolve, result_paths


class Verdict(NamedTuple):
    report: Report
    explained: Callable[[], Report]  # with the cause of a mismatch, which takes several more runs


def check(source: Any, *args: Any, explain: bool = True, **options: Any) -> Report:
    """With `explain`, a mismatch is traced to a stage and an op. See `judge` for the options."""
    verdict = judge(source, *args, **options)
    return verdict.explained() if explain else verdict.report


def judge(
    source: Any,
    *args: Any,
    engine: str = "native",
    target: str = "linalg-ext",
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    shapes: GivenShapes | None = None,
    keep: str | Sequence[str] = (),
    fuse: bool = True,
    drop_callbacks: bool = False,
    **kwargs: Any,
) -> Verdict:
    """Where `args` are missing, or are only shapes, the inputs are random.

    `shapes`, `keep`, `fuse`, `drop_callbacks` and other keywords are as for `lower`.
    """
    progress.report("lowering")
    resolved = resolve(source, args, kwargs=kwargs)
    if drop_callbacks:
        resolved = resolved._replace(module=resolved.module_to_change(), is_borrowed=False)
        callbacks.drop_callbacks(resolved.module)
    settings = Settings(engine, target, Tolerance(rtol, atol), callbacks=resolved.callbacks)
    form = {"shapes": resolved.shapes if shapes is None else shapes, "keep": keep, "fuse": fuse}
    lowered = settings.lower(resolved.module, **form)
    progress.report("compiling")
    program = settings.program(lowered)
    trial = trial_of(resolved, program, (args, kwargs), settings, seed)
    progress.report("running our program")
    report = trial.report(program(*trial.inputs), result_paths(entry_of(lowered)))
    if report.ok and (blank := ", ".join(map(str, _nan_results(trial)))):
        report = report.noting(
            f"these results are all NaN, so other inputs would show more: {blank}"
        )

    def explained() -> Report:
        if report.ok:
            return report
        progress.report("looking for the cause")
        if (form["shapes"] is not None or keep or not fuse) and trial.report().ok:
            return report.noting(
                "the results agree when it is lowered without shapes, keep and fuse"
            )
        return attrs.evolve(report.noting(whose_fault(trial, lowered)), culprit=find_culprit(trial))

    return Verdict(report, explained)


def trial_of(
    source: ImportedModule, program: Program, given: Arguments, settings: Settings, seed: int = 0
) -> Trial:
    traced, is_empty = source.traced, not any(given)
    if is_empty and program.signature.inputs and not (traced and traced.convention.closed_refs):
        return random_trial(source.module, accepted_inputs(program, seed), settings)
    if any(isinstance(x, jax.ShapeDtypeStruct) for x in jax.tree.leaves(given)):
        return _trial_for_shapes(source, program, given, settings, seed)
    if traced is None or (is_empty and traced.convention.dtypes):
        return Trial(source.module, program.checked(given[0]), settings)
    inputs = program.checked(traced.convention.flatten(*given))
    return Trial(source.module, inputs, settings, reference_for(traced, given, inputs))


def _trial_for_shapes(
    source: ImportedModule, program: Program, arguments: Arguments, settings: Settings, seed: int
) -> Trial:
    """The shapes choose the dynamic sizes, and the arrays among them are taken as they are."""
    types = program.signature.inputs
    given = fitting_arguments(*arguments, types, source.convention)
    if given is None:
        return random_trial(source.module, accepted_inputs(program, seed), settings)
    arrays = {
        i: checked_argument(i, x, types[i]) for i, x in enumerate(given) if not is_abstract(x)
    }
    shaped = [type.with_shape(shape_of(arrays.get(i, given[i]))) for i, type in enumerate(types)]
    inputs = accepted_inputs(program, seed, shaped)
    if not arrays:
        return random_trial(source.module, inputs, settings)
    return Trial(source.module, [arrays.get(i, x) for i, x in enumerate(inputs)], settings)


def random_trial(module: Module, inputs: Sequence[Array], settings: Settings) -> Trial:
    """A result that is all NaN shows nothing, so it makes way for tamer inputs."""
    wild, tame = (Trial(module, x, settings) for x in (inputs, list(map(tamed, inputs))))
    return min(wild, tame, key=lambda x: len(_nan_results(x))) if _nan_results(wild) else wild


def _nan_results(trial: Trial) -> list[int]:
    return [i for i, result in enumerate(trial.theirs) if is_all_nan(result)]
