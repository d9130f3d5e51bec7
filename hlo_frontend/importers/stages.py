"""Reads the module and the calling convention from an `Exported` or a `Lowered` of JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from attrs import frozen

from conversion.runtime.arrays import Array
from hlo_frontend.importers.borrowing import bytes_of
from hlo_frontend.importers.calling import Convention
from hlo_frontend.importers.closures import text_without_arrays
from hlo_frontend.importers.leaves import is_key, plain_array

Function = Callable[..., Any]


@frozen
class Traced:
    """A JAX program's module, and what of the program its text does not hold."""

    text: str
    convention: Convention
    reference: Function | None  # runs the program on JAX, if JAX can
    platforms: Sequence[str] = ()  # those that an export is for
    constants: Sequence[memoryview] = ()  # the closed-over arrays that `text` takes as arguments
    arrays: Sequence[Array] = ()  # the closed-over arrays for which `text` has stand-ins
    array_names: Sequence[str] = ()
    callbacks: Sequence[Function] = ()  # `text` names one by its position


def from_export(exported: jax.export.Exported, text: str, arrays: Sequence[Array]) -> Traced:
    dtypes, tokens = dtypes_of(exported.in_avals), tokens_among(exported.out_avals)
    kept = [i for i in exported.module_kept_var_idx if dtypes[i] is not None]
    return Traced(
        text,
        Convention(exported.fun_name, exported.in_tree, exported.out_tree, dtypes, kept, tokens),
        exported.call if exported.nr_devices == 1 and not tokens else None,
        exported.platforms,
        arrays=arrays,
    )


def from_lowered(lowered: jax.stages.Lowered, name: str) -> Traced:
    """Reads a `jax.stages.Lowered`.

    JAX counts the arrays that it has hoisted as the first arguments, though no caller passes them.
    """
    lowering: Any = lowered._lowering
    details, hoisted = lowering.compile_args, len(lowering.const_args)
    avals = details["all_args_info"].in_avals[hoisted:]
    dtypes = dtypes_of(avals)
    kept = sorted(i - hoisted for i in details["kept_var_idx"] if i >= hoisted)
    kept = [i for i in kept if i < len(dtypes) and dtypes[i] is not None]
    convention = Convention(
        name,
        lowered.in_tree,
        lowered.out_tree,
        dtypes,
        kept,
        tokens_among(details["global_out_avals"]),
        _obstacle_to_calling(details, len(dtypes) == len(jax.tree.leaves(lowered.args_info))),
        ref_leaves=[i for i in kept if isinstance(avals[i], jax.ref.AbstractRef)],
        closed_refs=details["mut"].in_mut if details.get("mut") else (),
    )
    takes_tokens = any(dtype is None for dtype in dtypes)
    text, arrays = text_without_arrays(lowered.compiler_ir())
    return Traced(
        text,
        convention,
        None if takes_tokens else lambda *args, **kwargs: lowered.compile()(*args, **kwargs),
        lowering._platforms or (),
        list(map(_bytes_of, lowering.const_args, details["global_in_avals"])),
        arrays,
        callbacks=list(details["host_callbacks"]),
    )


def _obstacle_to_calling(details: dict[str, Any], is_whole: bool) -> str | None:
    if set(details["shape_poly_state"].dim_vars) - {"_platform_index"}:
        return "its module takes the symbolic sizes as arguments; use `jax.export` instead"
    return None if is_whole else "it closes over values that JAX is still tracing"


def _bytes_of(constant: Any, aval: Any) -> memoryview:
    return bytes_of(np.asarray(plain_array(constant), None if is_key(aval) else aval.dtype))


def dtypes_of(avals: Sequence[Any]) -> list[Any]:
    return [getattr(aval, "dtype", None) for aval in avals]


def tokens_among(avals: Sequence[Any]) -> list[int]:
    return [position for position, dtype in enumerate(dtypes_of(avals)) if dtype is None]
