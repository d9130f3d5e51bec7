"""The passes that take HLO to each target, and `lower`, which runs them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conversion.dialects.builtin import Module
from conversion.dialects.func import Func
from conversion.ir import Error, verify
from conversion.ir.redundancy import eliminate_dead_code
from conversion.ir.unregistered import refuse_unread_ops
from conversion.rewrite import casts
from conversion.rewrite.passes import PassManager, Step, paused_collector
from conversion.targets import check_target, foreign, steps_to
from conversion.transforms import assertions, cleanup, dps, fusion, quant, sums
from conversion.transforms import simplify as simplify_linalg
from conversion.weights.record import callers_inputs, weights_file
from hlo_frontend import sharded, simplify
from hlo_frontend.importers.files import read_file
from hlo_frontend.lowered import Lowered
from hlo_frontend.lowering import to_linalg, to_linalg_ext
from hlo_frontend.normalize import callbacks, normalize
from hlo_frontend.normalize.refinement.shapes import GivenShapes, spell_shapes
from hlo_frontend.normalize.xla_version import DEFAULT_XLA_VERSION, parse_xla_version
from hlo_frontend.plugins import with_added_passes
from hlo_frontend.source import ImportedModule, entry_of, publish, resolve

if TYPE_CHECKING:
    from conversion.schedule import Script
    from hlo_frontend.importers.calling import Convention

PASS_MODULES = (
    assertions,
    callbacks,
    casts,
    cleanup,
    sharded,
    dps,
    foreign,
    fusion,
    normalize,
    quant,
    simplify,
    simplify_linalg,
    sums,
    to_linalg,
    to_linalg_ext,
)
"""Importing one registers its passes."""


def steps_for(
    target: str,
    *,
    allow_unregistered: bool = False,
    xla_version: str = DEFAULT_XLA_VERSION,
    donate: bool = False,
    shapes: GivenShapes | None = None,
    keep: Sequence[str] = (),
    fuse: bool = True,
    drop_callbacks: bool = False,
) -> list[Step]:
    check_target(target)
    parse_xla_version(xla_version)
    steps = [
        *([Step("hlo-drop-callbacks")] if drop_callbacks else []),
        *([Step("hlo-keep-as-calls", {"names": keep})] if keep else []),
        Step("hlo-normalize", {"xla_version": xla_version}),
        Step("hlo-merge-devices"),
        *([] if shapes is None else [Step("hlo-refine-shapes", {"shapes": spell_shapes(shapes)})]),
        Step("cse"),  # JAX repeats each constant and its broadcast, which is a third of all ops
        Step("hlo-simplify"),
        Step("hlo-to-linalg-ext"),
        Step("hlo-to-linalg", {"allow_unregistered": allow_unregistered}),
        Step("reconcile-unrealized-casts", {"require_all": not allow_unregistered}),
        Step("remove-proven-asserts"),
        Step("lower-quant-ops", {"round_half_even": True, "saturate": True}),
        Step("linalg-convert-to-dps", {"keep_from_elements": True, "keep_pad": not fuse}),
        Step("linalg-simplify", {"into_gathers": fuse}),
        Step("linalg-fuse-producers"),
        Step("linalg-avoid-copies"),
        Step("linalg-split-long-sums"),
        Step("cse"),
    ]
    if not fuse:
        import_module("conversion.transforms.raise_pads")
        import_module("conversion.transforms.specialize")
        steps += Step("tensor-raise-pads"), Step("linalg-specialize-generic-ops")
    steps += steps_to(target, donate=donate, allow_unregistered=allow_unregistered)
    steps = with_added_passes(steps)  # first, since a plug-in may place its pass next to fusion
    return [step for step in steps if fuse or step.name != "linalg-fuse-producers"]


def lower(
    source: Any,
    *args: Any,
    target: str = "linalg-ext",
    entry: str | None = None,
    platform: str | None = None,
    allow_unregistered: bool = False,
    xla_version: str = DEFAULT_XLA_VERSION,
    donate: bool = False,
    shapes: GivenShapes | None = None,
    weights: str | os.PathLike[str] | None = None,
    keep: str | Sequence[str] = (),
    fuse: bool = True,
    drop_callbacks: bool = False,
    transform: Script | Module | str | os.PathLike[str] | None = None,
    after_each: Callable[[Step, Module, float], None] | None = None,
    **kwargs: Any,
) -> Lowered:
    """Lowers a module, a path, a JAX function with its `args`, an export or a `jax.stages.Lowered`.

    With `entry`, only that function is lowered; else every public one is. `transform` is a
    transform script, or the path of one, to apply to the result. `after_each` gets each pass,
    the module after it, and the seconds that it took. `xla_version` is the release of jaxlib
    whose values to give where XLA has changed them. With `donate`, the `upstream` target marks
    donated arguments as writable.

    `shapes` fixes those of a dynamic module's arguments; None leaves one as it is. Large constants
    go to the safetensors file `weights`. The composites, custom calls and ops that `keep` names
    become calls. Without `fuse`, ops are not fused, and `tensor.pad` stays. `drop_callbacks` leaves
    out the calls back into Python that give no result. Other keywords go to a JAX function.

    Any source but a function has its types already. `args` that do not fit them get a warning.
    """
    if shapes is None and isinstance(source, ImportedModule):
        shapes = source.shapes
    passes = PassManager(
        steps_for(
            target,
            allow_unregistered=allow_unregistered,
            xla_version=xla_version,
            donate=donate,
            shapes=shapes,
            keep=(keep,) if isinstance(keep, str) else tuple(keep),
            fuse=fuse,
            drop_callbacks=drop_callbacks,
        )
    )
    with paused_collector():
        resolved = resolve(source, args, platform, kwargs)
        module = resolved.module_to_change()
        is_library = sum(isinstance(op, Func) and op.is_public for op in module.body) > 1
        if entry is not None or "main" in module.symbols() or not is_library:
            publish(module, entry)
        with _placing_weights(module, weights, target):
            passes.run(module, after_each)
            if allow_unregistered:
                refuse_unread_ops(module)
            if transform is not None:
                _apply_script(module, transform)
        resolved.release_arrays(module)
    if (args or kwargs) and not callable(source):
        _compare_arguments(args, kwargs, module, entry, resolved.convention)
    return Lowered(module, entry, target, resolved.convention, resolved.callbacks)


def _placing_weights(
    module: Module, path: str | os.PathLike[str] | None, target: str
) -> AbstractContextManager[None]:
    if path is None and weights_file(module) is None:
        return nullcontext()
    from hlo_frontend.weights import placing_weights  # it imports NumPy

    return placing_weights(module, None if path is None else Path(path), target)


def _compare_arguments(
    args: Sequence[Any],
    kwargs: dict[str, Any],
    lowered: Module,
    entry: str | None,
    convention: Convention | None,
) -> None:
    from hlo_frontend.arguments import fitting_arguments, warn_of_misfit  # it imports NumPy

    try:
        function = entry_of(lowered, entry)
    except Error:
        warn_of_misfit("it has several public functions, and none is named as the entry")
    else:
        fitting_arguments(args, kwargs, callers_inputs(function), convention)


def _apply_script(module: Module, script: Script | Module | str | os.PathLike[str]) -> None:
    from conversion.schedule import Script, apply_script

    if isinstance(script, str | os.PathLike):
        script = read_file(Path(script))
    elif isinstance(script, Script):
        verify(script := script.module)
    apply_script(module, script)
    eliminate_dead_code(module.body)
    verify(module)
