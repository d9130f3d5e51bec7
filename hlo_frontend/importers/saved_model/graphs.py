"""Follows the nodes of a TensorFlow graph, through the functions that it calls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from conversion.ir import Error
from conversion.ir.verifier import MAX_NESTING
from hlo_frontend.importers.saved_model.messages import as_dict

Meaning = Callable[[Any, dict[str, Any], list[Any]], Sequence[Any]]
"""Gives a node's outputs, from the node, its attributes and its inputs."""

_CALLS = "PartitionedCall", "StatefulPartitionedCall"
_IDENTITIES = (
    "DisableCopyOnRead", "EnsureShape", "Identity", "IdentityN", "NoOp",
    "PreventGradient", "Snapshot", "StopGradient", "XlaSharding",
)  # fmt: skip


class Graph:
    def __init__(self, graph: Any) -> None:
        self._nodes = graph.nodes
        self._functions = {function.header.name: function for function in graph.library.functions}

    def evaluate(self, given: Mapping[str, Any], wanted: Sequence[str], of: Meaning) -> list[Any]:
        """The `wanted` tensors, from `given` ones. A name that begins with ^ just runs its node."""
        return self._evaluate(self._nodes, given, wanted, of, 0)

    def _evaluate(
        self,
        listed: Iterable[Any],
        given: Mapping[str, Any],
        wanted: Sequence[str],
        meaning: Meaning,
        depth: int,
    ) -> list[Any]:
        nodes = {node.name: node for node in listed}
        outputs: dict[str, Sequence[Any]] = {_node_of(name): [x] for name, x in given.items()}

        def tensors(names: Iterable[str]) -> list[Any]:
            return [outputs[_node_of(x)][_position_of(x)] for x in names if not x.startswith("^")]

        for name in _needed(nodes, set(outputs), wanted):
            node = nodes[name]
            inputs, attributes = tensors(node.inputs), as_dict(node.attributes)
            if node.op in _IDENTITIES:
                outputs[name] = inputs
            elif node.op in _CALLS or node.op in self._functions:
                callee = attributes["f"].function.name if node.op in _CALLS else node.op
                outputs[name] = self._call(self._functions[callee], inputs, meaning, depth + 1)
            else:
                outputs[name] = meaning(node, attributes, inputs)
        return tensors(wanted)

    def _call(self, function: Any, inputs: list[Any], meaning: Meaning, depth: int) -> list[Any]:
        if depth > MAX_NESTING:
            raise Error(f"the SavedModel has calls nested more than {MAX_NESTING} deep")
        given = {x.name: value for x, value in zip(function.header.inputs, inputs, strict=True)}
        results = as_dict(function.results)
        wanted = [results[output.name] for output in function.header.outputs]
        wanted += sorted(f"^{entry.value}" for entry in function.effects)
        return self._evaluate(function.nodes, given, wanted, meaning, depth)


def _node_of(tensor: str) -> str:
    """A tensor is `node`, `node:position`, or in a function `node:output:position`."""
    return tensor.removeprefix("^").partition(":")[0]


def _position_of(tensor: str) -> int:
    last = tensor.rpartition(":")[2]
    return int(last) if ":" in tensor and last.isdecimal() else 0


def _needed(nodes: Mapping[str, Any], known: set[str], wanted: Iterable[str]) -> list[str]:
    """The nodes that compute the `wanted` tensors, in topological order."""
    sources: dict[str, list[str]] = {}
    pending = list(map(_node_of, wanted))
    for name in pending:
        if name not in sources and name not in known:
            sources[name] = list(map(_node_of, nodes[name].inputs))
            pending += sources[name]
    try:
        return [name for name in TopologicalSorter(sources).static_order() if name not in known]
    except CycleError:
        raise Error("the SavedModel has a loop of TensorFlow ops, which is not supported") from None
