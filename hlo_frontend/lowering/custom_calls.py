"""The registry of custom calls and composites, by name."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from conversion.dialects import linalg_ext as ext
from conversion.emit import Builder, Dim, Scalar
from conversion.ir import DenseArray, DenseElements, DictAttr, ScalarAttr, Value
from conversion.registries import register
from conversion.rewrite.conversion import Rewriter
from conversion.rewrite.rules import Refusal, require
from hlo_frontend.dialect.base import INTEGER, kind_of
from hlo_frontend.dialect.calls import ROUTINE, CustomCall
from hlo_frontend.lowering.base import lowerings
from hlo_frontend.lowering.constraints import RunTimeSizes
from typeconv import TensorType, Type, compatible_shapes
from typeconv.types import spell_types

Lowering = Callable[["Call", Rewriter], Value | Sequence[Value]]
Function = TypeVar("Function", bound=Lowering)

CUSTOM_CALLS: dict[str, Lowering] = {}


def custom_call(*names: str) -> Callable[[Function], Function]:
    """Makes `function(call, builder)` the lowering of the custom calls and composites so named.

    It gives one tensor for each result. A composite that it lowers ignores its decomposition.
    """

    def add(function: Function) -> Function:
        for name in names:
            register(CUSTOM_CALLS, name, function)
        return function

    return add


class Call:
    """One custom call. Its operands are signless, and `elements` are their original types."""

    def __init__(self, op: CustomCall, new: CustomCall, b: Rewriter) -> None:
        self.name, self.result_types, self.computations = op.target, op.result_types, op.regions
        self.operand_types = op.operand_types
        self._op, self._new, self._b = op, new, b
        self.sizes = RunTimeSizes(op, b)  # for constraints on the `sources`
        # The backend config, or the attributes of a composite, over the op's own attributes.
        self.options: dict[str, Any] = {key: plain_attribute(x) for key, x in op.attributes.items()}
        for key in ("backend_config", "mhlo.backend_config"):
            if isinstance(self.options.get(key), dict):
                self.options |= self.options[key]
        self._shape_operands = self.options.get("indices_of_shape_operands", ())
        require(
            all(position in range(len(op.operands)) for position in self._shape_operands)
            and len(self._shape_operands) in (0, len(op.results)),
            "its indices_of_shape_operands do not name an operand for each result",
        )
        kept = [i for i in range(len(op.operands)) if i not in self._shape_operands]
        self.operands = [new.operands[i] for i in kept]
        self.elements = [op.operands[i].type.element for i in kept]
        self.sources = [op.operands[i] for i in kept]

    def expect(self, operands: int, results: int, computations: int = 0) -> list[Value]:
        """Gives the operands. It refuses a call with other counts than these."""
        counts = len(self.operands), len(self.result_types), len(self.computations)
        require(
            counts == (operands, results, computations),
            f"@{self.name} must have {operands} operands, {results} results "
            f"and {computations} called computations",
        )
        return self.operands

    def option(self, key: str, kind: type[Any] = int) -> Any:
        require(isinstance(self.options.get(key), kind), f"@{self.name} needs the option '{key}'")
        return self.options[key]

    def scalar(self, position: int) -> Scalar:
        require(not self.operands[position].type.rank, f"operand {position} must have rank 0")
        return self._b.extract(self.operands[position], (), self.elements[position])

    def result_shape(self, position: int) -> list[Dim]:
        declared = self.result_types[position]
        if declared.is_static:
            return list(declared.shape)
        require(self._shape_operands, f"@{self.name} does not say how large its results are")
        return self.shape_from(self._op.operands[self._shape_operands[position]], declared)

    def shape_from(self, source: Value, declared: Type) -> list[Dim]:
        """The sizes in one of the `sources`, which must fit a declared type."""
        problem = f"@{self.name} has a shape that is not one of {declared}"
        is_vector = source.type.shape == (declared.rank,) and kind_of(source.type.element) & INTEGER
        require(is_vector, problem)
        return list(self.sizes.declared(self.sizes.entries(source), declared, problem))

    def require_one_shape(self, sources: Sequence[Value]) -> None:
        self._op.common_shape(self.sizes, sources)

    def require_stated_shapes(self, results: Sequence[Value]) -> None:
        problem = f"@{self.name} gives a result of another shape than its shape operand says"
        for position, result, type in zip(
            self._shape_operands, results, self.result_types, strict=False
        ):
            stated = self.shape_from(self._op.operands[position], type)
            self.sizes.same(self._b.shape(result), stated, problem)

    def restated(
        self, name: str, operands: Sequence[int], results: Sequence[int], options: dict[str, Any]
    ) -> Call:
        """A copy with another name and options, and only the listed operands and results."""
        other = Call(self._op, self._new, self._b)
        places = [i for i in range(len(self._op.operands)) if i not in self._shape_operands]
        other.name, other.options = name, dict(options)
        other.operands = [self.operands[i] for i in operands]
        other.elements = [self.elements[i] for i in operands]
        other.sources = [self.sources[i] for i in operands]
        other.operand_types = [source.type for source in other.sources]
        other.result_types = [self.result_types[i] for i in results]
        other._shape_operands = [self._shape_operands[i] for i in results if self._shape_operands]
        chosen = {"operand_layouts": [places[i] for i in operands], "result_layouts": results}
        for key in chosen.keys() & self.options.keys():
            other.options[key] = [self.options[key][i] for i in chosen[key]]
        return other

    def to_library(self, routine: str, **options: str | float) -> list[Value]:
        """Leaves the work to a routine that the engine binds when the program is compiled."""
        outputs = [
            self._b.empty(self.result_shape(i), type.element)
            for i, type in enumerate(self.result_types)
        ]
        attributes: dict[str, Any] = {"routine": routine}
        if self._op.has_effects:
            attributes["has_side_effect"] = True
        if options:
            attributes["options"] = DictAttr.of({key: str(x) for key, x in options.items()})
        return self._b.structured(ext.LibraryCall, self.operands, outputs, attributes).results


def zero_result(call: Call, b: Builder, position: int) -> Value:
    """Zeros for one result, such as a workspace or an output that was not asked for."""
    return b.full(call.result_shape(position), 0, call.result_types[position].element)


def plain_attribute(attribute: Any) -> Any:
    """An attribute as Python's numbers, strings, tuples and dictionaries."""
    match attribute:
        case ScalarAttr():
            return attribute.value
        case DenseElements():
            return tuple(attribute.values())
        case DenseArray():
            return attribute.values
        case DictAttr():
            return {key: plain_attribute(entry) for key, entry in attribute.entries}
        case tuple():
            return tuple(map(plain_attribute, attribute))
    return attribute


@lowerings.rule(CustomCall)
def registered_call(op: CustomCall, new: CustomCall, b: Rewriter) -> Sequence[Value]:
    if op.target not in CUSTOM_CALLS and ROUTINE not in op.attributes:
        raise Refusal(_why_unknown(op))
    types = *op.operand_types, *op.result_types
    require(all(isinstance(type, TensorType) for type in types), "it needs ranked tensors")
    call = Call(op, new, b)
    outcome = CUSTOM_CALLS.get(op.target, _callback)(call, b)
    results = [outcome] if isinstance(outcome, Value) else outcome
    wanted = b.types.convert_signature(op.result_types).converted
    given = [value.type for value in results]
    require(
        len(given) == len(wanted) and all(map(_fits, given, wanted)),
        f"@{op.target} gives ({spell_types(given)}), not the declared ({spell_types(wanted)})",
    )
    call.require_stated_shapes(results)
    return results


def _callback(call: Call, b: Rewriter) -> Sequence[Value]:
    return call.to_library(call.options[ROUTINE])


def _fits(given: Type, wanted: Type) -> bool:
    return given.element is wanted.element and compatible_shapes(given.shape, wanted.shape)


def _why_unknown(op: CustomCall) -> str:
    target = op.target
    if op.is_callback:
        dropping = "" if op.results else ", or drop such calls with --drop-callbacks"
        return (
            f"@{target} calls back into Python, which a saved module does not hold; "
            f"lower the JAX function itself{dropping}"
        )
    if target.startswith(("tpu_custom_call", "mosaic", "triton", "__gpu$xla.gpu.triton")):
        return (
            f"@{target} holds a kernel compiled for an accelerator; give pallas_call "
            "interpret=True, and export with platforms=['cpu']"
        )
    libraries = "solver_", "blas_", "sparse_", "dnn", "hybrid_", "_"
    gpu = [prefix + library for prefix in ("cu", "hip", "oneapi") for library in libraries]
    if target.startswith((*gpu, "cuda", "tpu", "__cu", "__gpu")):
        return f"@{target} is a kernel for an accelerator; export with platforms=['cpu']"
    return f"@{target} is not a known custom call; give it a lowering with hlo_frontend.custom_call"
