"""How the arguments and results of a JAX function map to the flat ones of its module."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from attrs import field, frozen

from conversion.ir import ExecutionError
from hlo_frontend.importers.leaves import as_jax_reads, read_ref, write_ref
from hlo_frontend.importers.statics import (
    Arguments,
    StaticArguments,
    hide_static_leaves,
    show_static_leaves,
)

_STATIC_LEAF = re.compile(r"CustomNode\(_StaticLeaf\[(.*?)\], \[\]\)")  # as JAX prints one


@frozen
class Convention:
    """The module takes the kept leaves, then the `Ref`s that the function closes over.

    It gives the leaves of the results, then the last value of each `Ref` that it takes.
    """

    name: str
    in_tree: Any  # of `(args, kwargs)`, without the static ones
    out_tree: Any
    dtypes: Sequence[Any]  # of the leaves of the arguments, as JAX sees them; None for a token
    kept: Sequence[int]  # the leaves that the lowered module takes
    tokens: Sequence[int]  # the leaves of the results that the lowered module leaves out
    obstacle: str | None = None  # why the module cannot be called as the function is
    parameters: Sequence[str] = ()  # the names of the function's positional ones
    statics: StaticArguments = field(factory=StaticArguments)
    is_filtered: bool = False  # each leaf that is not an array is static
    ref_leaves: Sequence[int] = ()
    closed_refs: Sequence[Any] = ()

    def dynamic(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        """The arguments without the static ones."""
        if self.statics.values:
            return self.statics.removed_from(args, kwargs)
        given = tuple(args), dict(kwargs)
        return hide_static_leaves(given) if self.is_filtered else given

    def flatten(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The module's arguments, from those of the function."""
        if self.obstacle is not None:
            raise ExecutionError(f"{self.name} cannot be called: {self.obstacle}")
        leaves, tree = jax.tree.flatten(self.dynamic(args, kwargs))
        if tree != self.in_tree:
            raise ExecutionError(
                f"{self.name} takes arguments like {_short(self.in_tree)}, but got {_short(tree)}",
                notes=self._differing_paths(tree),
            )
        for position in self.ref_leaves:
            if not isinstance(leaves[position], jax.Ref):
                path = _paths(tree, self.parameters)[position]
                raise ExecutionError(f"{self.name} writes to {path}, so that must be a jax.Ref")
            leaves[position] = read_ref(leaves[position])
        arrays = [as_jax_reads(leaves[i], self.dtypes[i]) for i in self.kept]
        return [*arrays, *map(read_ref, self.closed_refs)]

    def refs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """The `Ref`s whose final values are the module's last results."""
        leaves = jax.tree.leaves(self.dynamic(args, kwargs)) if self.ref_leaves else []
        return [*(leaves[i] for i in self.ref_leaves), *self.closed_refs]

    def unflatten(self, results: Sequence[Any], refs: Sequence[Any] = ()) -> Any:
        """The function's results, from those of the module. It writes to the `refs`."""
        leaves = list(results)
        for ref in reversed(refs):
            write_ref(ref, leaves.pop())
        for position in self.tokens:
            leaves.insert(position, jax.lax.create_token())
        tree = jax.tree.unflatten(self.out_tree, leaves)
        return show_static_leaves(tree) if self.is_filtered else tree

    def _differing_paths(self, tree: Any) -> list[str]:
        wanted, given = (_paths(x, self.parameters) for x in (self.in_tree, tree))
        sides = ("missing", wanted, set(given)), ("not expected", given, set(wanted))
        found = ((label, [x for x in own if x not in other]) for label, own, other in sides)
        return [f"{label}: {_short(', '.join(paths))}" for label, paths in found if paths]


def _short(shown: object) -> str:
    return textwrap.shorten(_STATIC_LEAF.sub(r"static \1", str(shown)), 400)


def _paths(tree: Any, parameters: Sequence[str]) -> list[str]:
    """The path of each leaf of `(args, kwargs)`, spelled as JAX names arguments."""
    args, kwargs = jax.tree.unflatten(tree, range(tree.num_leaves))
    names = [*parameters, *(f"args[{i}]" for i in range(len(parameters), len(args)))]
    return [
        name + jax.tree_util.keystr(path)
        for name, argument in (*zip(names, args, strict=False), *kwargs.items())
        for path, _ in jax.tree.leaves_with_path(argument)
    ]
