"""Traces any JAX program, and exports or lowers it to the text of a module."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
from attrs import evolve
from jax.extend.core import Token
from jax.interpreters.mlir import make_ir_context

from conversion.diagnostics.strings import unquote
from conversion.ir import Error
from hlo_frontend.importers import statics
from hlo_frontend.importers.calling import Convention
from hlo_frontend.importers.closures import STAND_IN, arrays_set_aside, text_without_arrays
from hlo_frontend.importers.stages import Traced, dtypes_of, from_export, from_lowered, tokens_among
from hlo_frontend.importers.variables import names_of, parameter_names

__all__ = ["Traced", "trace"]

_CALLBACK = re.compile(r"\b(?:(?:pure|io|debug)_callback|debug_print)\[")
_TARGET = re.compile(r'custom_call @([^"(]+)|(?:custom_call @|call_target_name = )("[^"]*")')


def trace(source: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Traced:
    if isinstance(source, Traced):
        return source
    if isinstance(source, jax.export.Exported):
        with make_ir_context():
            text, arrays = text_without_arrays(source.mlir_module(serialized=False))
        return from_export(source, text, arrays)
    if isinstance(source, jax.stages.Lowered):
        return from_lowered(source, "the lowered function")
    if not callable(source) and not isinstance(source, jax.stages.Traced):
        kind = type(source)
        is_equinox = kind.__module__.startswith("equinox.")
        notes = ["give the function under `filter_jit`, and its arguments"] if is_equinox else []
        name = f"Equinox's {kind.__name__}" if is_equinox else f"a {kind.__name__}"
        raise Error(f"{name} is not a module, a path or a JAX program", notes=notes)
    try:
        if isinstance(source, jax.stages.Traced):
            return _from_staged(source, _AlreadyTraced(source), (), {})
        return _from_function(source, args, kwargs or {})
    except Error:
        raise
    except Exception as error:  # whatever the user's function raises while it is traced
        cause = ": ".join(filter(None, (type(error).__name__, str(error))))
        raise Error(f"JAX cannot export {_name_of(source)}: {cause}") from error


class _AlreadyTraced(NamedTuple):
    """A `jax.stages.Wrapped`, which is what `export` takes."""

    staged: jax.stages.Traced

    def trace(self) -> jax.stages.Traced:
        return self.staged

    def lower(self) -> Any:
        return self.staged.lower()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.lower().compile()(*args, **kwargs)


def _from_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
    plain, is_filtered = function, statics.is_filtered(function)
    if is_filtered:
        plain = statics.with_hidden_leaves(function, _name_of(function))
        args, kwargs = statics.hide_static_leaves((tuple(args), dict(kwargs)))
    elif not _is_hashable(function):  # `jax.jit` refuses it, as it does a model that holds arrays
        plain = partial(function)
    jitted = plain if isinstance(plain, jax.stages.Wrapped) else jax.jit(plain, keep_unused=True)
    traced = _from_staged(jitted.trace(*args, **kwargs), jitted, args, kwargs)
    fixed = statics.StaticArguments.of(jitted, args, kwargs)
    names = [x for i, x in enumerate(parameter_names(function)) if i not in fixed.values]

    def filtered(*args: Any, **kwargs: Any) -> Any:
        return statics.hide_static_leaves(function(*args, **kwargs))

    return evolve(
        traced,
        convention=evolve(
            traced.convention, parameters=names, statics=fixed, is_filtered=is_filtered
        ),
        reference=filtered if is_filtered else jitted,
        array_names=names_of(traced.arrays, function),
    )


def _is_hashable(function: Any) -> bool:
    try:
        hash(function)
    except TypeError:
        return False
    return True


def _from_staged(
    staged: jax.stages.Traced, jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Traced:
    """Exports a traced function, since an export checks symbolic sizes.

    What JAX cannot export is lowered instead.
    """
    is_symbolic, obstacle = _is_symbolic(staged), "it uses a jax.Ref"
    if not _uses_refs(staged):
        has_tokens = tokens_among(staged.jaxpr.in_avals) or (
            is_symbolic and tokens_among(staged.jaxpr.out_avals)
        )
        try:
            if not has_tokens:
                return _export(jitted, args, kwargs)
            if not isinstance(jitted, _AlreadyTraced):
                return _without_tokens(staged, jitted, args, kwargs)
            obstacle = "it takes or gives a token"
        except NotImplementedError as error:
            if "host_callbacks" not in str(error):
                raise
            obstacle = "it calls back into Python"
        except RuntimeError:  # jaxlib says only `std::bad_cast` of a callback on a symbolic shape
            if not (is_symbolic and _CALLBACK.search(str(staged.jaxpr))):
                raise
            obstacle = "it calls back into Python"
    if is_symbolic:
        raise Error(f"JAX cannot export {staged.fun_name} with symbolic shapes: {obstacle}")
    return from_lowered(staged.lower(lowering_platforms=("cpu",)), staged.fun_name)


def _uses_refs(staged: jax.stages.Traced) -> bool:
    takes = any(isinstance(aval, jax.ref.AbstractRef) for aval in staged.jaxpr.in_avals)
    return takes or any(isinstance(constant, jax.Ref) for constant in staged.jaxpr.consts)


def _is_symbolic(staged: jax.stages.Traced) -> bool:
    sizes = (size for aval in staged.jaxpr.in_avals for size in getattr(aval, "shape", ()))
    return any(map(jax.export.is_symbolic_dim, sizes))


def _without_tokens(
    staged: jax.stages.Traced, jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Traced:
    """Exports a function of the arrays alone, and puts the original pytrees around it."""
    leaves, in_tree = jax.tree.flatten((tuple(args), dict(kwargs)))
    kept = [position for position, leaf in enumerate(leaves) if not isinstance(leaf, Token)]
    tokens = tokens_among(staged.jaxpr.out_avals)

    def of_arrays(*arrays: Any) -> list[Any]:
        given = dict(zip(kept, arrays, strict=True))
        whole = [given[i] if i in given else jax.lax.create_token() for i in range(len(leaves))]
        args, kwargs = jax.tree.unflatten(in_tree, whole)
        results = jax.tree.leaves(jitted(*args, **kwargs))
        return [result for position, result in enumerate(results) if position not in tokens]

    exported = _export(jax.jit(of_arrays, keep_unused=True), [leaves[i] for i in kept], {})
    dtypes = dtypes_of(staged.jaxpr.in_avals)
    convention = Convention(staged.fun_name, in_tree, staged.out_tree, dtypes, kept, tokens)
    return evolve(exported, convention=convention)


def _export(jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Traced:
    """Runs `jax.export`.

    The function must be traced already, since its code may run programs of its own.
    """

    def allowing(targets: set[str]) -> jax.export.Exported:
        allowed = [jax.export.DisabledSafetyCheck.custom_call(x) for x in sorted(targets)]
        exporter = jax.export.export(jitted, platforms=["cpu"], disabled_checks=allowed, **options)
        return exporter(*args, **kwargs)

    with arrays_set_aside() as (arrays, options):
        try:
            exported = allowing({STAND_IN})
        except ValueError as error:
            # JAX refuses custom calls that a later JAX may not run. We lower them now, so allow it.
            if "compatibility guarantees" not in str(error):
                raise
            targets = (bare or unquote(quoted) for bare, quoted in _TARGET.findall(str(error)))
            exported = allowing({STAND_IN, *targets})
    traced = from_export(exported, exported.mlir_module(), arrays)
    return evolve(traced, reference=None if exported.uses_global_constants else jitted)


def _name_of(function: Any) -> str:
    return str(getattr(function, "__name__", getattr(function, "fun_name", "the function")))
