"""JAX functions, exports and `jit(...).lower(...)` results, with how to call each."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from attrs import evolve, frozen
from jax.extend.core import Token
from jax.interpreters.mlir import make_ir_context

from conversion.diagnostics.strings import unquote
from conversion.ir import Error, ExecutionError
from conversion.runtime.arrays import Array
from hlo_frontend.importers.borrowing import bytes_of
from hlo_frontend.importers.closures import STAND_IN, arrays_set_aside, text_without_arrays
from hlo_frontend.importers.variables import names_of, parameter_names

_TARGET = re.compile(r'custom_call @([^"(]+)|(?:custom_call @|call_target_name = )("[^"]*")')


@frozen
class Traced:
    """A JAX program's module, and the pytrees around its flat arguments and results."""

    text: str
    name: str
    in_tree: Any  # of `(args, kwargs)`
    out_tree: Any
    dtypes: Sequence[Any]  # of the leaves of the arguments, as JAX sees them; None for a token
    kept: Sequence[int]  # the leaves that the lowered module takes
    tokens: Sequence[int]  # the leaves of the results that the lowered module leaves out
    reference: Callable[..., Any] | None  # runs the program on JAX, if JAX can
    platforms: Sequence[str] = ()  # those that an export is for
    constants: Sequence[memoryview] = ()  # the closed-over arrays that `text` takes as arguments
    obstacle: str | None = None  # why the module cannot be called as the function is
    arrays: Sequence[Array] = ()  # the closed-over arrays for which `text` has stand-ins
    array_names: Sequence[str] = ()
    parameters: Sequence[str] = ()  # the names of the function's positional ones

    def flatten(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """The module's arguments, from those of the function."""
        if self.obstacle is not None:
            raise ExecutionError(f"{self.name} cannot be called: {self.obstacle}")
        leaves, tree = jax.tree.flatten((tuple(args), kwargs))
        if tree != self.in_tree:
            raise ExecutionError(
                f"{self.name} takes arguments like {_short(self.in_tree)}, but got {_short(tree)}",
                notes=self._differing_paths(tree),
            )
        return [_as_jax_reads(leaves[i], self.dtypes[i]) for i in self.kept]

    def _differing_paths(self, tree: Any) -> list[str]:
        wanted, given = (_paths(x, self.parameters) for x in (self.in_tree, tree))
        sides = ("missing", wanted, set(given)), ("not expected", given, set(wanted))
        found = ((label, [x for x in own if x not in other]) for label, own, other in sides)
        return [f"{label}: {_short(', '.join(paths))}" for label, paths in found if paths]

    def without_program(self) -> "Traced":
        """Only how to call it, which is small and can be pickled."""
        return evolve(self, text="", reference=None, constants=(), arrays=(), array_names=())

    def unflatten(self, results: Sequence[Array]) -> Any:
        leaves: list[Any] = list(results)
        for position in self.tokens:
            leaves.insert(position, jax.lax.create_token())
        return jax.tree.unflatten(self.out_tree, leaves)


def _short(shown: object) -> str:
    return textwrap.shorten(str(shown), 400)


def _paths(tree: Any, parameters: Sequence[str]) -> list[str]:
    """Those of the leaves of `(args, kwargs)`, spelled as JAX names arguments."""
    args, kwargs = jax.tree.unflatten(tree, range(tree.num_leaves))
    names = [*parameters, *(f"args[{i}]" for i in range(len(parameters), len(args)))]
    return [
        name + jax.tree_util.keystr(path)
        for name, argument in (*zip(names, args, strict=False), *kwargs.items())
        for path, _ in jax.tree.leaves_with_path(argument)
    ]


def plain_array(leaf: Any) -> Any:
    """A module takes and gives a random key as its data."""
    if isinstance(leaf, jax.Array) and _is_key(leaf):
        return jax.random.key_data(leaf)
    if isinstance(leaf, jax.ShapeDtypeStruct) and _is_key(leaf):
        return jax.eval_shape(jax.random.key_data, leaf)
    return leaf


def plain_leaves(tree: Any) -> list[Any]:
    """As a lowered module takes or gives them, and so without tokens."""
    return [plain_array(x) for x in jax.tree.leaves(tree) if not isinstance(x, Token)]


def _is_key(leaf: Any) -> bool:
    return bool(jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _is_float0(leaf: Any) -> bool:
    """The gradient of an integer has no dtype in JAX, and is `false` in a module."""
    return bool(leaf.dtype == jax.dtypes.float0)


def is_raw(leaf: Any) -> bool:
    """An `.npy` file holds bfloat16 and its kin as bytes, with no name for their type."""
    return isinstance(leaf, np.ndarray) and leaf.dtype.type is np.void


def _as_jax_reads(leaf: Any, dtype: Any) -> Any:
    """A 64-bit array narrows to the 32-bit type that JAX traced it as."""
    if leaf.__class__ is np.ndarray and leaf.dtype is dtype and dtype.kind != "V":
        return leaf
    if isinstance(leaf, jax.ShapeDtypeStruct) and not _is_key(leaf):
        own = leaf.dtype if leaf.dtype == dtype else jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.ShapeDtypeStruct(leaf.shape, bool if _is_float0(leaf) else own)
    if isinstance(leaf, np.ndarray) and _is_float0(leaf):
        return np.zeros(leaf.shape, bool)
    if isinstance(leaf, np.ndarray | np.generic) and leaf.dtype != dtype and not is_raw(leaf):
        return leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))
    return plain_array(leaf)


def trace(source: Any, args: Sequence[Any]) -> Traced:
    if isinstance(source, Traced):
        return source
    if isinstance(source, jax.export.Exported):
        reference = None if _tokens_among(source.out_avals) else source.call
        with make_ir_context():
            text, arrays = text_without_arrays(source.mlir_module(serialized=False))
        return _from_export(source, text, arrays, reference)
    if isinstance(source, jax.stages.Lowered):
        return _from_lowered(source)
    if not callable(source):
        raise Error(f"a {type(source).__name__} is not a module, a path or a JAX program")
    jitted = source if isinstance(source, jax.stages.Wrapped) else jax.jit(source, keep_unused=True)
    try:
        traced = _from_function(jitted, args)
    except Exception as error:  # whatever the user's function raises while it is traced
        raise Error(
            f"JAX cannot export {_name_of(source)}: {type(error).__name__}: {error}"
        ) from error
    names = names_of(traced.arrays, source)
    return evolve(traced, array_names=names, parameters=parameter_names(source))


def _from_function(jitted: Any, args: Sequence[Any]) -> Traced:
    """JAX exports no function that takes a token, nor one of symbolic shapes that gives one."""
    if any(isinstance(x, Token) for x in jax.tree.leaves(args)):
        return _without_tokens(jitted, args)
    try:
        return _export(jitted, args)
    except AssertionError:
        if not _tokens_among(jitted.trace(*args).jaxpr.out_avals):
            raise
    return _without_tokens(jitted, args)


def _without_tokens(jitted: Any, args: Sequence[Any]) -> Traced:
    """Exports a function of the arrays alone, and puts the original pytrees around it."""
    leaves, in_tree = jax.tree.flatten((tuple(args), {}))
    kept = [position for position, leaf in enumerate(leaves) if not isinstance(leaf, Token)]
    staged = jitted.trace(*args)
    tokens = _tokens_among(staged.jaxpr.out_avals)

    def of_arrays(*arrays: Any) -> list[Any]:
        given = dict(zip(kept, arrays, strict=True))
        whole = [given[i] if i in given else jax.lax.create_token() for i in range(len(leaves))]
        results = jax.tree.leaves(jitted(*jax.tree.unflatten(in_tree, whole)[0]))
        return [result for position, result in enumerate(results) if position not in tokens]

    exported = _export(jax.jit(of_arrays, keep_unused=True), [leaves[i] for i in kept])
    return evolve(
        exported,
        reference=jitted,
        name=_name_of(jitted),
        in_tree=in_tree,
        out_tree=staged.out_tree,
        dtypes=_dtypes_of(staged.jaxpr.in_avals),
        kept=kept,
        tokens=tokens,
    )


def _export(jitted: Any, args: Sequence[Any]) -> Traced:
    jitted.trace(*args)  # first, since the user's code may run programs of its own meanwhile
    with arrays_set_aside() as (arrays, options):
        try:
            exported = _export_with_calls(jitted, args, {STAND_IN}, options)
        except ValueError as error:
            if "compatibility guarantees" not in str(error):
                raise
            targets = (bare or unquote(quoted) for bare, quoted in _TARGET.findall(str(error)))
            exported = _export_with_calls(jitted, args, {STAND_IN, *targets}, options)
    return _from_export(exported, exported.mlir_module(), arrays, jitted)


def _export_with_calls(
    jitted: Any, args: Sequence[Any], targets: set[str], options: dict[str, Any]
) -> jax.export.Exported:
    """JAX holds back custom calls that a later JAX may not run. That is no concern of ours."""
    allowed = [jax.export.DisabledSafetyCheck.custom_call(target) for target in sorted(targets)]
    return jax.export.export(jitted, platforms=["cpu"], disabled_checks=allowed, **options)(*args)


def _name_of(function: Any) -> str:
    return getattr(function, "__name__", "the function")


def _from_export(
    exported: jax.export.Exported,
    text: str,
    arrays: Sequence[Array],
    reference: Callable[..., Any] | None,
) -> Traced:
    dtypes = _dtypes_of(exported.in_avals)
    return Traced(
        text,
        exported.fun_name,
        exported.in_tree,
        exported.out_tree,
        dtypes,
        [i for i in exported.module_kept_var_idx if dtypes[i] is not None],
        _tokens_among(exported.out_avals),
        reference,
        exported.platforms,
        arrays=arrays,
    )


def _from_lowered(lowered: jax.stages.Lowered) -> Traced:
    """JAX counts the arrays that it has hoisted as the first arguments, though no caller does."""
    lowering: Any = lowered._lowering
    details, hoisted = lowering.compile_args, len(lowering.const_args)
    dtypes = _dtypes_of(details["all_args_info"].in_avals[hoisted:])
    kept = sorted(i - hoisted for i in details["kept_var_idx"] if i >= hoisted)
    is_whole = len(dtypes) == len(jax.tree.leaves(lowered.args_info))
    takes_tokens = any(dtype is None for dtype in dtypes)
    text, arrays = text_without_arrays(lowered.compiler_ir())
    return Traced(
        text,
        "the lowered function",
        lowered.in_tree,
        lowered.out_tree,
        dtypes,
        [i for i in kept if i < len(dtypes) and dtypes[i] is not None],
        _tokens_among(details["global_out_avals"]),
        None if takes_tokens else lambda *args, **kwargs: lowered.compile()(*args, **kwargs),
        lowering._platforms or (),
        list(map(_bytes_of, lowering.const_args, details["global_in_avals"])),
        _obstacle_to_calling(details, is_whole=is_whole),
        arrays,
    )


def _obstacle_to_calling(details: dict[str, Any], *, is_whole: bool) -> str | None:
    if details.get("mut"):
        return "it reads or writes a `jax.Ref`; pass and return arrays instead"
    if set(details["shape_poly_state"].dim_vars) - {"_platform_index"}:
        return "its module takes the symbolic sizes as arguments; use `jax.export` instead"
    return None if is_whole else "it closes over values that JAX is still tracing"


def _bytes_of(constant: Any, aval: Any) -> memoryview:
    return bytes_of(np.asarray(plain_array(constant), None if _is_key(aval) else aval.dtype))


def _dtypes_of(avals: Sequence[Any]) -> list[Any]:
    return [getattr(aval, "dtype", None) for aval in avals]


def _tokens_among(avals: Sequence[Any]) -> list[int]:
    return [position for position, dtype in enumerate(_dtypes_of(avals)) if dtype is None]
