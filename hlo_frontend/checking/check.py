"""Runs one program through us and through JAX."""

from collections.abc import Sequence
from typing import Any

import attrs
import jax
import numpy as np

from conversion.dialects.builtin import Module
from conversion.engines.program import Program, checked_argument
from conversion.runtime.arrays import Array
from hlo_frontend.arguments import fitting_arguments, is_abstract, shape_of
from hlo_frontend.checking.blame import find_culprit
from hlo_frontend.checking.compare import Tolerance, is_all_nan, is_inexact
from hlo_frontend.checking.inputs import accepted_inputs, tamed
from hlo_frontend.checking.oracle import OracleError
from hlo_frontend.checking.report import Report
from hlo_frontend.checking.verdict import Reference, Settings, Trial
from hlo_frontend.importers.traced import Traced, is_raw, plain_leaves
from hlo_frontend.normalize.refinement.shapes import GivenShapes
from hlo_frontend.source import ImportedModule, entry_of, resolve, result_paths


def check(
    source: Any,
    *args: Any,
    engine: str = "native",
    target: str = "linalg-ext",
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    explain: bool = True,
    shapes: GivenShapes | None = None,
    keep: str | Sequence[str] = (),
    fuse: bool = True,
) -> Report:
    """Where `args` are missing, or are only shapes, the inputs are random.

    With `explain`, a mismatch is traced to a stage and an op, which takes several more runs.
    `shapes`, `keep` and `fuse` are those of `lower`.
    """
    resolved, settings = resolve(source, args), Settings(engine, target, Tolerance(rtol, atol))
    form = {"shapes": resolved.shapes if shapes is None else shapes, "keep": keep, "fuse": fuse}
    lowered = settings.lower(resolved.module, **form)
    program = Program(lowered, entry := entry_of(lowered), engine)
    if callable(source) and _has_shapes(args) and not _are_all_traced(args, resolved):
        args = ()  # some are static, and the module has the types of the rest
    trial = trial_of(resolved, program, args, settings, seed)
    report = trial.report(program(*trial.inputs), result_paths(entry))
    if not report.ok and explain:
        if (form["shapes"] is not None or keep or not fuse) and trial.report().ok:
            note = "the results agree when it is lowered without shapes, keep and fuse"
            return attrs.evolve(report, notes=(*report.notes, note))
        return attrs.evolve(report, culprit=find_culprit(trial))
    if not report.ok:
        return report
    if blank := ", ".join(map(str, _nan_results(trial))):
        note = f"these results are all NaN, so other inputs would show more: {blank}"
        return attrs.evolve(report, notes=(*report.notes, note))
    return report


def trial_of(
    source: ImportedModule, program: Program, args: Sequence[Any], settings: Settings, seed: int = 0
) -> Trial:
    traced, is_missing = source.traced, not args and bool(program.signature.inputs)
    if is_missing:
        return random_trial(source.module, accepted_inputs(program, seed), settings)
    if _has_shapes(args):
        return _trial_for_shapes(source, program, args, settings, seed)
    if traced is None or (not args and traced.dtypes):
        return Trial(source.module, program.checked(args), settings)
    inputs = program.checked(traced.flatten(args, {}))
    return Trial(source.module, inputs, settings, _reference(traced, args, inputs))


def _has_shapes(args: Sequence[Any]) -> bool:
    return any(isinstance(x, jax.ShapeDtypeStruct) for x in jax.tree.leaves(args))


def _are_all_traced(args: Sequence[Any], source: ImportedModule) -> bool:
    return source.traced is None or jax.tree.structure((tuple(args), {})) == source.traced.in_tree


def _trial_for_shapes(
    source: ImportedModule, program: Program, args: Sequence[Any], settings: Settings, seed: int
) -> Trial:
    """The shapes choose the dynamic sizes, and the arrays among them are taken as they are."""
    types = program.signature.inputs
    given = fitting_arguments(args, types, source.traced)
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


def _reference(traced: Traced, args: Sequence[Any], original: Sequence[Array]) -> Reference | None:
    """JAX's own run of the function, with other floats in place of those that the module takes."""
    if (function := traced.reference) is None:
        return None

    def run(inputs: Sequence[Array]) -> list[Array]:
        leaves, tree = jax.tree.flatten(tuple(args))
        for position, x in zip(traced.kept, inputs, strict=True):
            if is_inexact(x.dtype) and (inputs is not original or is_raw(leaves[position])):
                is_python = isinstance(leaves[position], float | complex)  # so weakly typed
                leaves[position] = x.item() if is_python else x
        try:
            with jax.default_device(jax.devices("cpu")[0]):
                results = function(*jax.tree.unflatten(tree, leaves))
        except (RuntimeError, TypeError, ValueError) as error:
            reason = str(error).partition("\n")[0]
            raise OracleError(f"JAX cannot run {traced.name}: {reason}") from error
        return [_as_array(x) for x in plain_leaves(results)]

    return run


def _as_array(result: Any) -> Array:
    """The gradient of an integer has no dtype in JAX, and is `false` in a module."""
    array = np.asarray(result)
    return np.zeros(array.shape, bool) if array.dtype == jax.dtypes.float0 else array
